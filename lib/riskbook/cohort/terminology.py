"""A cohort's display names."""

from dataclasses import dataclass

from riskbook.cohort.cohort import Cohort


@dataclass(frozen=True)
class Terms:
    """A cohort's display names. It holds no patient rows, so every notebook may read it."""

    unit: str
    non_event: str
    event: str
    labels: dict[str, str]
    held_out: str = ""  # describes the study's `split`, if any, such as "site C"

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> Terms:
        labels = {name: cohort.get_label(name) for name in cohort.predictors}
        return cls(cohort.unit, *cohort.class_names, labels, cohort.held_out_rule)
