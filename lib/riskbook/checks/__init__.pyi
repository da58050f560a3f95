from .audit import audit_cohort as audit_cohort
from .table_one import build_table_one as build_table_one
