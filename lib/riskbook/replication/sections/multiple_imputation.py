"""The text that reports a sensitivity analysis by multiple imputation."""

from riskbook.models.sampling import Sample
from riskbook.replication.imputations import drop_imputation_draws
from riskbook.replication.sentences import describe_step, describe_unevaluated_pairs
from riskbook.replication.tuning import Tuning
from riskbook.reporting.chapter import Chapter
from riskbook.text import pluralize_noun


def report_multiple_imputation(chapter: Chapter, tuning: Tuning, training: Sample) -> None:
    """Report the number of imputations and any pairs that were not evaluated, and state the method.

    Parameters
    ----------
    chapter : Chapter
        Receives the text. Its notebook must declare the setting `mice_imputations`.
    tuning : Tuning
        The search over pipelines named `<pipeline> <draw>`. The first one's `impute` step is described.
    training : Sample
        The rows that were imputed.
    """
    has_missing = training.X.isna().any(axis=None)
    imputations = pluralize_noun(chapter.settings.mice_imputations, "imputation")
    chapter.say(
        f"MICE made {imputations}." if tuning.best_candidates else "",
        "" if has_missing else "The training set has no missing values to impute.",
        describe_unevaluated_pairs(drop_imputation_draws(tuning.summarize_pairs())),
    )
    if has_missing and tuning.best_candidates:
        method = describe_step(next(iter(tuning.pipelines.values()))["impute"])
        chapter.state("missing", f"As a check, we made {imputations} by {method}.")
