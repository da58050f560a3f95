"""The text on a model's development: its methods, predictors, stability and internal validation."""

from dataclasses import replace

import pandas as pd

from riskbook.cohort.cohort import Cohort
from riskbook.cohort.missing_labels import format_outcome_name
from riskbook.cohort.missingness import compare_missingness_by_outcome
from riskbook.model_selection.strategies import ValidationStrategy
from riskbook.models.effect_summary import format_term_label, get_ratio_name
from riskbook.models.equation_model import EquationModel
from riskbook.models.regression import MIN_THRESHOLD, THRESHOLD_PER_LOG_EVENT
from riskbook.models.risk_model import RiskModel
from riskbook.models.stack import STACK
from riskbook.number_format import format_percent
from riskbook.plotting.associations import MAX_CONTRASTS
from riskbook.plotting.effects import MAX_IMPORTANCE_BARS
from riskbook.reporting.chapter import Chapter
from riskbook.reporting.formatting import format_estimates, format_table
from riskbook.reporting.sections.missing_data import describe_absence_by_centre, describe_missing_data_method
from riskbook.reporting.sentences import format_list, format_truncated_list
from riskbook.text import pluralize_noun

# For each kind of ratio, the regression that estimates it and the details that follow its name in the Methods.
_REGRESSIONS = {
    "odds ratio": ("logistic regression", ""),
    "hazard ratio": ("Cox regression", ", with follow-up truncated at the {}horizon and Efron's handling of ties"),
    "subdistribution hazard ratio": (
        "Fine–Gray regression",
        " (Fine and Gray, 1999), with follow-up truncated at the {}horizon",
    ),
}
_MISSINGNESS_CONSEQUENCES = {
    "multiple_imputation": "and was assumed to be at random",
    "indicator": "which the model uses and which may not hold elsewhere",
    "complete_case": "which biases a complete-case analysis",
}
_MODEL_NAMES = {"equation": "regression model", "stack": "stacked ensemble"}
MIN_STABLE_FREQUENCY = 0.9


def _describe_validation(strategy: ValidationStrategy) -> str:
    return f"{'internally ' * (strategy.kind == 'nested')}validated {strategy.description}"


class DevelopmentReport:
    """Write the text on a model's development, from the fitted objects, so that it follows any change to them.

    A `describe_` method returns text. A `report_` method shows it or states it in `chapter`.

    Parameters
    ----------
    chapter : Chapter
        It must declare the setting `primary`.
    cohort : Cohort
        The development cohort.
    equation : EquationModel
        Fitted to `cohort`.
    """

    def __init__(self, chapter: Chapter, cohort: Cohort, equation: EquationModel) -> None:
        self.chapter, self.cohort, self.equation = chapter, cohort, equation
        self.ratio_name = get_ratio_name(cohort)
        self._causal_caveat = f"The {self.ratio_name}s describe predictive associations, and are not causal effects."
        self._regression, details = _REGRESSIONS[self.ratio_name]
        self._regression_details = details.format("primary " if cohort.study.secondary_horizons else "")
        forced = set(equation.forced_predictors).intersection(equation.predictors_)
        self._selected_labels = [
            cohort.get_prose_label(name) + " (prespecified)" * (name in forced) for name in equation.predictors_
        ]
        candidates = pluralize_noun(cohort.predictors.shape[1], "candidate predictor")
        self._selection_clause = f"{'included' if forced else 'retained'} {len(self._selected_labels)} of {candidates}"

    def describe_building(self, stack: RiskModel) -> list[str]:
        """Return the Methods' sentences on how the equation and `stack` are fitted."""
        cohort, equation = self.cohort, self.equation
        forced = equation.forced_predictors
        kept = [cohort.get_prose_label(name) for name in forced if name in equation.effects_]
        sparse = [cohort.get_prose_label(name) for name in forced if name not in equation.effects_]
        interactions = [format_term_label(cohort, effect) for effect in equation.interaction_effects]
        weighting = ", with inverse probability of censoring weights" if cohort.follow_up else ""
        return [
            "We developed a regression model and a stacked ensemble, with the "
            f"{_MODEL_NAMES[self.chapter.settings.primary]} as the primary model.",
            f"The regression model was a penalised {self._regression}{self._regression_details}.",
            self._describe_secondary_horizons(),
            "Patients joined the risk set at their entry time." if cohort.study.entry else "",
            ""
            if cohort.weights is None
            else "The likelihood had sampling weights, and intervals used a robust variance.",
            "For shrinkage, each predictor's linear and non-linear terms had ridge penalties that were estimated from the "
            "data (Wood and Fasiolo, 2017).",
            f"We prespecified penalised linear interactions for {format_list(interactions)}." if interactions else "",
            "Predictors were then removed by backward elimination on the penalised deviance. Its threshold was "
            f"{THRESHOLD_PER_LOG_EVENT:g} times the log of the size of the smaller outcome group (at least "
            f"{MIN_THRESHOLD}), and was lowered by up to half if many candidates passed.",
            f"Elimination continued until at most {equation.max_predictors} remained."
            if equation.max_predictors
            else "",
            f"We prespecified {format_list(kept)}, which could not be eliminated." if kept else "",
            f"Although prespecified, {format_list(sparse)} varied in too few patients to estimate a coefficient."
            if sparse
            else "",
            "A predictor's importance was the standard deviation of its term, as a proportion of the sum over all terms.",
            f"The stacked ensemble combined {pluralize_noun(len(stack.members or STACK), 'base learner')}"
            f"{'' if stack.members else ' (regressions, a random forest and boosted trees)'} by their out-of-fold log "
            f"loss{weighting}.",
        ]

    def _describe_secondary_horizons(self) -> str:
        follow_up = self.cohort.follow_up
        if not (follow_up and follow_up.secondary_horizons):
            return ""
        return (
            f"Its risks at {format_list(follow_up.secondary_horizons)} used the coefficients of the primary horizon "
            f"({follow_up.horizon}), with a separate baseline cumulative hazard for each horizon."
        )

    def _format_secondary_aims(self) -> str:
        """Return the clauses on added predictors and existing scores that end the abstract's objective."""
        study, aims = self.cohort.study, []
        if added := [self.cohort.get_prose_label(name) for name in dict.fromkeys(study.added)]:
            aims.append(f"to estimate the added value of {format_truncated_list(added, words=10)}")
        if score_count := len(study.compare_with):
            aims.append(f"to compare the model with {'existing scores' if score_count > 1 else 'an existing score'}")
        return "".join(f", {'and ' * (aim == aims[-1])}{aim}" for aim in aims)

    def describe_unadjusted_method(self) -> str:
        """Return the Methods' sentence on the unadjusted ratios of `summarize_associations`."""
        exception = " (or one interacting pair)" if self.equation.interaction_effects else ""
        return (
            f"Unadjusted {self.ratio_name}s came from unpenalised regressions on one predictor{exception}, with the same "
            "functional form, in the patients for whom it was recorded."
        )

    def report_associations(self, ratios: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        """State that `ratios`, from `summarize_associations`, are not causal. Return their caption and formatted table."""
        self.chapter.say(self._causal_caveat if len(ratios) else "", key="results.predictors")
        caption = (
            f"Unadjusted and adjusted {self.ratio_name}s, with 95% confidence intervals. Unadjusted ratios use the n "
            f"{self.cohort.unit} with the predictor recorded. Adjusted ratios are the model's penalised estimates, and "
            "their intervals ignore predictor selection. Continuous predictors are compared at their quartiles and, if "
            "non-monotonic, at their 5th and 95th percentiles."
        )
        shown = format_estimates(ratios).rename(columns={"Step": "Contrast", "Estimate": "Adjusted"})
        return caption, shown[["Predictor", "Contrast", "n", "Unadjusted", "Adjusted"]]

    def describe_forest_plot(self, ratios: pd.DataFrame) -> str:
        """Return the caption of `plot_associations`."""
        truncation = f" The first {MAX_CONTRASTS} contrasts are shown." if len(ratios) > MAX_CONTRASTS else ""
        subject = f"Unadjusted and adjusted {self.ratio_name}s, with 95% confidence intervals."
        return f"{subject} {self._causal_caveat}{truncation}"

    def report_preprocessing(self) -> None:
        """Report the encoding of predictors, the handling of missing values, and any case-control correction."""
        chapter, cohort = self.chapter, self.cohort
        chapter.state(
            "encoding",
            "For the regression, continuous predictors were winsorised at their 0.5th and 99.5th percentiles, with "
            "at least five patients at or beyond each limit, log-transformed if skewed, and modelled by restricted "
            "cubic splines with up to four knots (Harrell, 2015).",
            f"We prespecified {format_list(map(cohort.get_prose_label, self.equation.linear))} as linear."
            if self.equation.linear
            else "",
            "A category with under five patients was treated as missing or, if ordinal, merged with an adjacent one.",
        )
        merged_levels = [
            f"In {cohort.get_label(name)}, {level} was too sparse for a coefficient of its own, and was merged with "
            f"{neighbour}."
            for name, predictor in self.equation.risk_equation_.predictors.items()
            for level, neighbour in predictor.joined.items()
        ]
        chapter.say(*merged_levels, key="encoding")
        chapter.state("missing", *describe_missing_data_method(self.equation, cohort))
        chapter.state("gaps_scored", "No patient was excluded from validation for a missing predictor.")
        if cohort.prevalence:
            prevalence = format_percent(cohort.prevalence)
            chapter.say(
                f"This is a case-control sample, so the intercept was adjusted to a prevalence of {prevalence}, and every "
                "measure was weighted to it.",
                key="imbalance",
            )
            chapter.state("cautions", f"Its risks assume a prevalence of {prevalence}.")

    def report_predictors(self, ranking: pd.DataFrame, refit_count: int) -> None:
        """Report the selected predictors, how often refits selected them, and any informative missingness.

        `ranking` has each candidate's `predictor` label, `importance`, and the proportion `chosen` by the refits.
        """
        chapter, cohort = self.chapter, self.cohort
        # Resamples repeat the cohort's chance associations, so even a random column that was kept is chosen in most.
        is_selected = ~ranking["predictor"].isin(map(cohort.get_label, self.equation.forced_predictors))
        is_selected &= ranking["importance"] > 0
        prose_labels = {cohort.get_label(name): cohort.get_prose_label(name) for name in cohort.predictors}
        unstable = list(
            ranking.loc[is_selected & (ranking["chosen"] < MIN_STABLE_FREQUENCY), "predictor"].map(prose_labels)
        )
        frequency = f"{MIN_STABLE_FREQUENCY:.0%} of {refit_count} bootstrap refits"
        exception = " that was not prespecified" if self.equation.forced_predictors else ""
        stability = f"Each retained predictor{exception} was selected in at least {frequency}."
        if unstable:
            stability = f"Selection was unstable (under {frequency}) for {format_truncated_list(unstable, words=30)}."
        chapter.say(
            f"The regression model {self._selection_clause}, in order of importance: "
            f"{format_truncated_list(self._selected_labels, words=60)}.",
            stability if is_selected.any() else "",
            *describe_absence_by_centre(cohort, self.equation.predictors_),
            key="results.predictors",
        )
        used = self.equation.effects_ if chapter.settings.primary == "equation" else cohort.predictors
        is_informative = compare_missingness_by_outcome(cohort.predictors, cohort.outcome)["linked"]
        if labels := [
            cohort.get_prose_label(name) for name in is_informative.index if is_informative[name] and name in used
        ]:
            names = format_truncated_list(labels, words=6)
            consequence = _MISSINGNESS_CONSEQUENCES[self.equation.missing_data]
            chapter.state("cautions", f"Missingness in {names} was associated with the outcome, {consequence}.")

    def describe_importance_figure(self) -> str:
        """Return the caption of `plot_importance`."""
        caption = "Predictor importance and bootstrap selection frequency. Predictors in grey are not in the model."
        is_truncated = self.cohort.predictors.shape[1] > MAX_IMPORTANCE_BARS
        return f"{caption} The first {MAX_IMPORTANCE_BARS} are shown." if is_truncated else caption

    def format_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Format `table` to two decimals, with the name of the ratio as the heading of any `estimate`."""
        return format_table(table, digits=2).rename(columns={"Estimate": self.ratio_name.capitalize()})

    def build_period_table(self, ratios: pd.DataFrame | None) -> tuple[pd.DataFrame, str, pd.DataFrame | None]:
        """Return the table, caption and formatted table of the `ratios` of `compute_hazard_trends`."""
        if ratios is None or not self.cohort.follow_up:
            return pd.DataFrame(), "", None
        split_time = replace(self.cohort.follow_up.horizon, time=float(f"{ratios['split_time'].iloc[0]:.2g}"))
        caption = (
            f"Unpenalised {self.ratio_name}s up to {split_time} (early) and after (late), with 95% intervals, for each "
            "term whose hazards were not proportional."
        )
        return ratios, caption, format_table(ratios.drop(columns="split_time"), digits=2)

    def describe_subsample(self, row_count: int) -> str:
        """Return a caveat if `row_count`, the size of the sample that was resampled, is under the cohort's."""
        caveat = f"The refits used a subsample of {row_count:,} {self.cohort.unit}, so they may overstate instability."
        return caveat if row_count < len(self.cohort.outcome) else ""

    def describe_split(self, strategy: ValidationStrategy) -> list[str]:
        """Return the Methods' sentences on how `strategy` divides the rows."""
        is_split_ignored = strategy.kind == "centres" and self.cohort.held_out is not None
        return [
            f"The model was {_describe_validation(strategy)}.",
            "The study's split was not used." if is_split_ignored else "",
        ]

    def report_validation(self, strategy: ValidationStrategy, refit_count: int) -> None:
        """Report any limits that the fits reached, and state the methods of validation and the abstract's parts."""
        chapter, cohort, study = self.chapter, self.cohort, self.cohort.study
        chapter.say(*chapter.fit_store.list_reached_limits(), key="limits")
        chapter.state(
            "nested",
            "Every modelling step was repeated in each training set: knots, imputation, penalties and selection.",
            "The final model was then fitted to the whole cohort.",
            f"Instability was measured by {refit_count} bootstrap refits (Riley and Collins, 2023).",
        )
        chapter.state(
            "by_hand",
            "The candidates and settings came from the study file, so any choices that the authors made after seeing "
            "results were not repeated.",
        )
        chapter.state("one_table", "Training and test patients came from one data set, with the same definitions.")

        horizon = f" within {format_list(cohort.follow_up.horizons)}" if cohort.follow_up else ""
        outcome = format_outcome_name(cohort, with_horizon=False)
        timing = f", {study.predicted_at}" if study.predicted_at else ""
        aims = self._format_secondary_aims()
        chapter.state("abstract.aim", f"To develop and validate a model to predict {outcome}{horizon}{timing}{aims}.")

        row_count, event_count = len(cohort.outcome), int(cohort.outcome.sum())
        unit = f"simulated {cohort.unit}" if study.simulated else cohort.unit
        centres = "" if cohort.centre is None else f" in {cohort.centre.nunique()} centres"
        event_rate = "" if cohort.follow_up else f" ({format_percent(event_count / row_count, 2)})"
        chapter.state(
            "abstract.cohort", f"Of {row_count:,} {unit}{centres}, {event_count:,}{event_rate} had the event."
        )

        predictors = format_truncated_list(self._selected_labels, words=18)
        if chapter.settings.primary == "equation":
            primary = f"A penalised {self._regression} {self._selection_clause}: {predictors}."
            comparator = "a stacked ensemble"
        else:
            candidates = pluralize_noun(cohort.predictors.shape[1], "predictor")
            primary = f"A stacked ensemble of machine-learning models used {candidates}."
            comparator = f"a regression on {predictors}"
        chapter.state(
            "abstract.methods", primary, f"It was {_describe_validation(strategy)}, and compared with {comparator}."
        )
