"""Whether a validation cohort shares patients with the cohort that its model was developed on."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from riskbook.cohort.merging import encode_patient_ids
from riskbook.config.study import Study, validate_keys
from riskbook.datasets.loading import load_study_cohort
from riskbook.errors import UserError
from riskbook.model_selection.external_validation import ExternalCohort
from riskbook.models.stored_model import StoredModel


@dataclass(frozen=True)
class Overlap:
    row_count: int | None  # None if it cannot be known
    is_exact: bool  # counted by id or row number in the development file, and not by equal predictors

    @property
    def independence(self) -> Literal["independent", "overlapping", "unknown"]:
        return "unknown" if self.row_count is None else "overlapping" if self.row_count else "independent"


def find_overlap(model: StoredModel, cohort: ExternalCohort) -> Overlap:
    """Count the rows of an external cohort that belong to development patients.

    Rows of the development file are matched by id or row number, and other rows by equality of every predictor.

    Parameters
    ----------
    model : StoredModel
        The model that is validated.
    cohort : ExternalCohort
        From `read_external_cohort`.
    """
    study, development_keys = cohort.new.study, model.description.study
    if (
        study.data
        and study.compute_data_hash() == model.description.data_hash
        and study.sheet == development_keys.get("sheet")
    ):
        with suppress(UserError):  # a study that an earlier release accepted may no longer load
            files = {"path": study.path, "data": study.data.absolute(), "join": study.join, "compare_with": []}
            keys = development_keys | files
            development = load_study_cohort(validate_keys(Study, keys, "The model's study"))
            if development.ids is None or cohort.ids.name != development_keys["id"]:
                return Overlap(int(cohort.row_numbers.isin(development.row_numbers).sum()), is_exact=True)
            codes = encode_patient_ids(pd.concat([development.ids, cohort.ids.astype("str")]))
            development_count = len(development.ids)
            return Overlap(int((codes[development_count:] <= codes[:development_count].max()).sum()), is_exact=True)
    return Overlap(model.count_development_rows(cohort.sample.X) if model.can_match_rows else None, is_exact=False)
