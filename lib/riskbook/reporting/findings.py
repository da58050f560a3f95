"""`Finding`, the data of one conclusion about a model, and the renderer of each kind's text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, nan
from string.templatelib import Template
from typing import Any, Literal, Self

import pandas as pd

from riskbook.cohort.follow_up import MIN_AT_RISK
from riskbook.metrics.conformal import CLASSES
from riskbook.metrics.performance import MIN_CLASS_COUNT
from riskbook.metrics.tables import classify_direction
from riskbook.number_format import format_interval, format_number, format_percent
from riskbook.reporting.margins import AUC_MARGIN, is_ratio_important
from riskbook.reporting.sentences import Estimate, Sentence, describe_differences, format_list

# A finding's full text, and its summary for an abstract. An empty summary defaults to the full text.
type Wording = tuple[str | Template, str]
MAX_SUMMARY_CENTRES = 2  # the number of centres that a summary names


@dataclass(frozen=True)
class Finding:
    """One conclusion about a model, as data. `str(finding)` renders its text, and `brief` its summary.

    Attributes
    ----------
    kind : str
        What was assessed, such as "calibration". It is a key of `RENDERERS`.
    direction : {"higher", "lower", "mixed", "identical", "not distinguishable", "not estimable"}
        The estimate's direction from its null value. Only a finding on several estimates can be "mixed".
    estimate : float
        The primary estimate, such as the calibration slope. It is NaN if there are several.
    interval : tuple of float
        The 95% confidence interval of `estimate`.
    population : {"cohort", "all_centres", "each_centre", "subgroups", "comparator_recorded"}
        The patients that it describes. "all_centres" pools centres that other findings analyse separately.
    is_adverse : bool
        Whether it counts against the model.
    subject : str
        The name of what was assessed, for the text.
    details : mapping
        The other values of this `kind`.
    """

    kind: str
    direction: str = "not estimable"
    estimate: float = nan
    interval: tuple[float, float] = (nan, nan)
    population: Literal["cohort", "all_centres", "each_centre", "subgroups", "comparator_recorded"] = "cohort"
    is_adverse: bool = False
    subject: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_bounds(cls, kind: str, bounds: Any, null_value: float = 0, **fields: Any) -> Self:
        """Create a finding from the `estimate`, `low` and `high` of `bounds`."""
        estimate, low, high = map(float, (bounds.estimate, bounds.low, bounds.high))
        direction = "not estimable" if isnan(estimate) else classify_direction(bounds, null_value)
        return cls(kind, direction, estimate, (low, high), **fields)

    @property
    def is_limitation(self) -> bool:
        """Whether it is adverse, and of a kind that the conclusion does not already report."""
        return self.is_adverse and self.kind not in ("null_model", "net_benefit")

    @property
    def brief(self) -> str:
        """The summary for an abstract."""
        return RENDERERS[self.kind](self)[1] or str(self)

    def render(self) -> Sentence:
        return Sentence.from_text(RENDERERS[self.kind](self)[0])

    def __str__(self) -> str:
        return str(self.render())

    def __bool__(self) -> bool:
        return bool(str(self))


def describe_auc(auc: pd.Series) -> Template:
    return t"{Estimate.from_bounds(auc)}{'' if auc['low'] > 0.5 else ', not shown to be better than chance'}"


def _get_estimate(finding: Finding, digits: int = 2, signed: bool = False) -> Estimate:
    return Estimate(finding.estimate, *finding.interval, digits, signed)


def _format_opening(finding: Finding, word: str) -> str:
    """Return the start of a summary: any qualifier for the population, then `word`."""
    return f"Over all centres, {word}" if finding.population == "all_centres" else word.capitalize()


def _render_null_model(finding: Finding) -> Wording:
    subject, change = finding.subject, _get_estimate(finding, 3, signed=True)
    if not finding.is_adverse:
        return t"{subject} predicted better than the null model: log loss changed by {change}.", ""
    if finding.direction == "lower":
        return (
            t"Over all centres, log loss changed by {change} from the null model. {subject} was not shown to "
            t"discriminate within centres, and on this evidence is of no use."
        ), ""
    verb = "predicted worse" if finding.direction == "higher" else "was not shown to predict better"
    interpretation = {
        "higher": "It discriminated better than chance, but its risks are of no proven use.",
        "lower": "Its discrimination was worse than chance, so it is of no use here.",
        "not distinguishable": "Nor did it clearly discriminate better than chance, so it is of no proven use here.",
    }[finding.details["auc_direction"]]
    comparison, summary = t"{subject} {verb} than the null model: log loss changed by {change}", ""
    if finding.details["auc_direction"] == "not distinguishable":
        summary = f"{Sentence.from_text(comparison)}. On this evidence it is of no use."
    return t"{comparison}. {interpretation}", summary


def _render_simple_model(finding: Finding) -> Wording:
    name, details = finding.subject, finding.details
    if finding.direction == "not estimable":
        return f"Neither the stacked ensemble nor {name} was shown to outperform the null model.", ""
    gains = {"auc": "a higher AUC", "log_loss": "a lower log loss"}
    losses = {"auc": "a lower AUC", "log_loss": "a higher log loss"}
    better = format_list(gains[metric] for metric in details["better"])
    changes = t"the AUC by {details['auc']} and log loss by {_get_estimate(finding, 3, signed=True)}"
    if details["worse"]:
        worse = format_list(losses[metric] for metric in details["worse"])
        verdict = f"The stacked ensemble had {worse} than {name}{f', though {better}' if details['better'] else ''}: it"
    elif details["is_negligible"]:
        verdict = f"{name.capitalize()} is enough: the stacked ensemble"
    elif details["better"] and details["is_small"]:
        verdict = f"The stacked ensemble had {better} than {name}, but by little: it"
    elif details["better"]:
        verdict = f"The stacked ensemble had {better} than {name}: it"
    else:
        verdict = f"{name.capitalize()} may be enough: the stacked ensemble"
    return t"{verdict} changed {changes}.", ""


def _render_comparators(finding: Finding) -> Wording:
    differences = pd.DataFrame(list(finding.details["directions"].items()), columns=["model", "finding"])
    return describe_differences(differences, f"{finding.subject}'s log loss", "against"), ""


def _render_existing_score(finding: Finding) -> Wording:
    row = finding.details
    clause = f"Against {row['existing_score']}, in {row['n']:,} rows, {finding.subject}'s AUC was {finding.direction}"
    if finding.direction == "not estimable":
        return f"{clause}.", ""
    clause += f": {row['risk_model']:.2f} against {row['its_auc']:.2f}"
    return t"{clause}, a difference of {_get_estimate(finding, signed=True)}.", f"{clause}."


_MEAN_DEFECTS = {"lower": "too high on average", "higher": "too low on average"}
_SLOPE_DEFECTS = {"lower": "overfitting", "higher": "underfitting"}


def _describe_calibration_line(finding: Finding) -> Template:
    subject, pooled = finding.subject, "pooled " * (finding.population == "all_centres")
    intercept, slope = finding.details["intercept"], _get_estimate(finding)
    has_slope = not any(map(isnan, (finding.estimate, *finding.interval)))
    if intercept is None:
        return t"{subject} had a calibration slope of {slope}" if has_slope else t"{subject} had no calibration slope"
    line = t"{subject} had a {pooled}calibration-in-the-large of {intercept}"
    return line + (t" and a slope of {slope}" if has_slope else t"")


def describe_calibration_verdict(finding: Finding, with_estimates: bool = True) -> str:
    """Return the verdict of a calibration `finding` as a clause, with the point estimates that support it."""
    details, defects = finding.details, dict(finding.details.get("defects", ()))
    if details["status"] == "too_few":
        return f"calibration is not estimable with under {MIN_CLASS_COUNT} of an outcome"
    slope, ratio = f"slope {format_number(finding.estimate)}", f"O/E ratio {format_number(details['ratio'])}"

    def cite(*estimates: str) -> str:
        return f" ({', '.join(estimates)})" if with_estimates else ""

    clauses = []
    if "intercept" in defects:
        clauses.append(f"its risks were {_MEAN_DEFECTS[defects['intercept']]}{cite(ratio)}")
    if "slope" in defects:
        value = f" of {format_number(finding.estimate)}" * with_estimates
        clauses.append(f"its calibration slope{value} indicates {_SLOPE_DEFECTS[defects['slope']]}")
    if details["status"] == "nonlinear":
        points = [
            f"{format_percent(row['fitted'], 2)} at a predicted risk of {format_percent(row['risk'], 2)}"
            for row in details["deviations"]
        ]
        curve = f" (the fitted spline gives {format_list(points)})" if points else cite(slope)
        clauses.append("calibration was non-linear" + ("" if clauses and with_estimates else curve))
    if clauses:
        return format_list(clauses)
    if details["status"] == "separated":
        return "its risks separate the outcomes perfectly, which suggests data leakage or too few patients"
    low, high = finding.interval
    if details["status"] == "weak_signal" and low < 1 < high and (is_ratio_important(low) or is_ratio_important(high)):
        return f"calibration was imprecisely estimated{cite(slope, f'95% CI {format_interval(low, high)}')}"
    verdict = {
        "weak_signal": "the signal was too weak for cross-validation to assess calibration",
        "miscalibrated": "the global test indicated miscalibration",
        "negligible": "miscalibration was negligible",
        "imprecise": f"{'pooled ' * (finding.population == 'all_centres')}calibration was imprecisely estimated",
        "calibrated": "there was no evidence of miscalibration",
    }[details["status"]]
    average = " on average" * (
        finding.population == "all_centres" and details["status"] in ("negligible", "calibrated")
    )
    return verdict + average + (cite(slope) if details["intercept"] is None else cite(slope, ratio))


def _format_sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def _render_calibration(finding: Finding) -> Wording:
    summary = describe_calibration_verdict(finding)
    if finding.details["status"] == "too_few":
        return _format_sentence(summary), ""
    verdict = _format_sentence(describe_calibration_verdict(finding, with_estimates=False))
    prefix = "over all centres, " * (finding.population == "all_centres")
    return t"{_describe_calibration_line(finding)}. {verdict}", _format_sentence(prefix + summary)


def _render_threshold(finding: Finding) -> Wording:
    if not finding.is_adverse:
        return "", ""
    positives = {1.0: "everyone", 0.0: "no one"}.get(finding.estimate, f"{finding.estimate:.1%} of patients")
    clause = f"{finding.subject} classified {positives} as positive"
    metrics = "F1, sensitivity and specificity" if finding.details["has_sets"] else "sensitivity and specificity"
    return f"{clause}, so {metrics} are uninformative.", f"{clause}."


def _render_coverage(finding: Finding) -> Wording:
    details = finding.details
    classes = format_list(f"{CLASSES[metric][1]}s" for metric in details["undercovered"])
    shortfall = f" Coverage of {classes} fell short of the target." if finding.is_adverse else ""
    return (
        t"For a target of {details['target']:g}, the sets covered {_get_estimate(finding, 3)} of events and "
        t"{details['non_events']} of non-events, and {details['uncertain']:.0%} of them were uncertain.{shortfall}",
        f"Its prediction sets fell short of their coverage of {classes}." if finding.is_adverse else "",
    )


def _format_threshold_ranges(ranges: Iterable[tuple[float, float]]) -> str:
    return format_list(" to ".join(map(format_percent, dict.fromkeys(limits))) for limits in ranges)


def format_main_range(ranges: Sequence[tuple[float, float]]) -> str:
    """Format the widest of the threshold `ranges`."""
    return _format_threshold_ranges([max(ranges, key=lambda limits: limits[1] - limits[0])])


def _render_net_benefit(finding: Finding) -> Wording:
    details, benefit = finding.details, f"{_format_opening(finding, 'its')} net benefit"
    if details["better"]:
        extent = f"at thresholds of {format_main_range(details['better'])}"
        others = ", and at some others" * (len(details["better"]) > 1)
        text = (
            "By the simultaneous 95% band, the model's net benefit exceeded that of both treating all and treating "
            f"none {extent}{others}."
        )
        summary = f"{benefit} significantly exceeded that of treating all or none {extent}"
    else:
        text = "At no threshold examined did the model's net benefit clearly exceed that of treating all or none."
        summary = f"{benefit} did not clearly exceed that of treating all or none at any threshold examined"
    if point_ranges := details["point_better"]:
        others = ", and at some others" * (len(point_ranges) > 1)
        text += f" Its point estimate exceeded both at {format_main_range(point_ranges)}{others}."
    if reference := details["reference"]:
        threshold = "an illustrative " * details["is_illustrative"] + format_percent(reference["threshold"])
        estimate = reference["model"]
        treat_all = format_number(reference["treat_all"], 3)
        text += f" At {threshold} it was {estimate}, against {treat_all} for treating all."
        summary += f" (at {threshold}, {format_number(estimate.estimate, 3)} against {treat_all} for treating all)"
    if details["worse"]:
        extent, others = format_main_range(details["worse"]), ", and at some others" * (len(details["worse"]) > 1)
        text += f" It was lower than that of the better default strategy at thresholds of {extent}{others}."
        summary += f", and was lower at {extent}"
    if details["not_estimable"]:
        text += (
            f" Net benefit was not estimable at {_format_threshold_ranges(details['not_estimable'])}, where no patient "
            "at or above the threshold was followed to the horizon."
        )
    return text, f"{summary}."


def _render_benefit_at_threshold(finding: Finding) -> Wording:
    if not finding.is_adverse:
        return "", ""
    return (
        t"At its threshold of {format_percent(finding.details['threshold'])}, the model was not shown to improve "
        t"decisions: its gain in net benefit was {_get_estimate(finding, 3, signed=True)}."
    ), ""


_METRIC_NAMES = {"auc": "AUC", "observed_over_expected": "O/E ratio", "slope": "calibration slope"}
# The clause of each status of a subgroup, and the metric that supports it.
_SUBGROUP_CLAUSES = {
    "reversed": ("Discrimination was worse than chance", "auc"),
    "lower_auc": ("Discrimination was lower than overall", "auc"),
    "overestimated": ("Risks were too high on average", "observed_over_expected"),
    "underestimated": ("Risks were too low on average", "observed_over_expected"),
    **{metric: (f"Coverage of {noun}s fell short", metric) for metric, (_, noun) in CLASSES.items()},
    "imprecise": ("Discrimination was no better than chance, though imprecisely estimated,", "auc"),
    "not_estimable": (
        f"With under {MIN_CLASS_COUNT} known to have one of the outcomes, the AUC and calibration are not estimable",
        "",
    ),
}


def _format_level(row: Mapping[str, Any], metric: str = "") -> str:
    estimate = f" ({_METRIC_NAMES.get(metric, 'coverage')} {format_number(row[metric])})" if metric else ""
    return f"“{row['subgroup']}: {row['level']}”{estimate}"


def _describe_levels(status: str, levels: Sequence[Mapping[str, Any]], max_count: int | None = None) -> str:
    clause, metric = _SUBGROUP_CLAUSES[status]
    return f"{clause} for {_format_limited_list([_format_level(row, metric) for row in levels], max_count)}."


def _describe_subgroup_range(extremes: Mapping[str, Any]) -> str:
    metric = extremes["metric"]
    low, high = (f"{format_number(row[metric])} for {_format_level(row)}" for row in extremes["levels"])
    qualifier = "" if extremes["is_significant"] else ", but these estimates are imprecise"
    return f"The {_METRIC_NAMES[metric]} ranged from {low} to {high}{qualifier}."


def _render_subgroups(finding: Finding) -> Wording:
    if finding.direction == "not estimable":
        return "No `subgroups` were named, so none were examined.", ""
    details = finding.details
    statuses = details["defects"] | details["inconclusive"]
    sentences = [_describe_levels(status, levels) for status, levels in statuses.items()]
    sentences += map(_describe_subgroup_range, details["ranges"])
    if not (finding.is_adverse or details["ranges"]):
        sentences.insert(
            0, f"Where estimable, the levels of each subgroup had AUCs within {AUC_MARGIN} and similar O/E ratios."
        )
    adverse = [_describe_levels(status, levels, 2) for status, levels in statuses.items() if status != "not_estimable"]
    return " ".join(sentences), " ".join(adverse[:2])


def _render_risk_sets(finding: Finding) -> Wording:
    if not finding.is_adverse:
        return "", ""
    return (
        f"Because of delayed entry, fewer than {MIN_AT_RISK} patients were at risk at times up to "
        f"{finding.details['last_time']}. The hazard then is poorly estimated, and every later risk depends on it. A "
        "later time origin would avoid this.",
        "Few patients were at risk for part of follow-up, so the observed risks are uncertain.",
    )


def _render_proportional_hazards(finding: Finding) -> Wording:
    details = finding.details
    if isnan(details["p"]):
        return "There were too few distinct event times to test proportional hazards.", ""
    test = "p < 0.001" if details["p"] < 0.001 else f"p = {details['p']:.2g}"
    if not finding.is_adverse:
        return f"No departure from proportional hazards was shown ({test}).", ""
    stable_terms = [change["term"] for change in details["changes"] if not change["is_important"]]
    changed_terms = [term for term in details["terms"] if term not in stable_terms]
    terms = f": the effect of {format_list(changed_terms)} changed with time" if changed_terms else ""
    text = t"Hazards were not proportional ({test}){terms}. "
    for change in details["changes"]:
        verb = "hazard ratio was" if change["is_important"] else "test was significant but the ratios differed little:"
        text += (
            t"For {change['term']} ({change['contrast']}), the {verb} {change['early']} up to "
            t"{change['split_time']} and {change['late']} afterwards. "
        )
    return (
        text
        + t"A single hazard ratio is then an average over follow-up, and the risks hold at the horizon only so far "
        t"as they are calibrated.",
        "Hazards were not proportional over follow-up.",
    )


def describe_heterogeneity(finding: Finding) -> str:
    """Describe the metrics that differ between centres by more than their margins, with their ranges."""
    if finding.direction == "not estimable":
        return ""
    details = finding.details

    def format_ranges(metrics: Iterable[str]) -> str:
        return format_list(
            f"{_METRIC_NAMES[name]} (range {format_interval(*details['ranges'][name])})" for name in metrics
        )

    if details["heterogeneous"]:
        return f"There was heterogeneity between centres in the {format_ranges(details['heterogeneous'])}."
    if details["imprecise"]:
        return f"Centres varied in the {format_ranges(details['imprecise'])}, but their estimates are imprecise."
    return f"Centres were similar in the {format_ranges(['auc', 'observed_over_expected'])}."


def _format_limited_list(descriptions: Sequence[str], max_count: int | None) -> str:
    named = descriptions[:max_count]
    return format_list([*named, *[f"{len(descriptions) - len(named)} more"] * (len(descriptions) > len(named))])


def describe_centre_miscalibration(finding: Finding, is_summary: bool = True) -> str:
    """Name the centres with a wrong mean risk in a transportability `finding`. A summary omits the O/E ratios."""
    if not (mean_errors := finding.details.get("mean_errors")):
        return ""
    clauses = []
    for status, rows in mean_errors.items():
        names = _format_limited_list([row["centre"] for row in rows], MAX_SUMMARY_CENTRES if is_summary else None)
        clauses.append(f"{status} in {names}")
    summary = f"Risks were {', and '.join(clauses)}, so local recalibration is needed."
    if is_summary:
        return summary
    ratios = format_list(
        f"{Estimate(*(row[f'observed_over_expected{end}'] for end in ('', '_low', '_high')))} in {row['centre']}"
        for rows in mean_errors.values()
        for row in rows
    )
    return f"{summary} The O/E ratio was {ratios}."


def describe_centre_harm(finding: Finding, max_count: int | None = MAX_SUMMARY_CENTRES) -> str:
    """Return a clause that names up to `max_count` centres of an adverse centre_net_benefit `finding`."""
    centres = [
        f"{row['centre']} ({format_number(row['the_model'], 3)} against {format_number(max(row['treat_all'], 0), 3)} "
        f"for treating {'all' if row['treat_all'] > 0 else 'none'})"
        for row in finding.details["worse"]
    ]
    threshold = format_percent(finding.details["threshold"])
    return (
        f"at {threshold} its net benefit was below a default strategy's in {_format_limited_list(centres, max_count)}"
    )


def _render_centre_net_benefit(finding: Finding) -> Wording:
    if not finding.is_adverse:
        return "", ""
    return _format_sentence(describe_centre_harm(finding, None)), _format_sentence(describe_centre_harm(finding))


def describe_prediction_interval(finding: Finding) -> str:
    """Describe the prediction intervals of a transportability `finding`, if it has any."""
    if not (intervals := finding.details.get("prediction_intervals")):
        return ""
    return (
        f"For a new centre, the 95% prediction interval was {format_interval(*intervals['auc'])} for the AUC and "
        f"{format_interval(*intervals['observed_over_expected'])} for the O/E ratio."
    )


def _render_transportability(finding: Finding) -> Wording:
    if finding.direction == "not estimable":
        return "Too few centres had enough of each outcome to estimate heterogeneity.", ""
    details, summary = finding.details, describe_heterogeneity(finding)
    if defect := _SLOPE_DEFECTS.get(details["slope_direction"]):
        summary += (
            f" The pooled within-centre calibration slope of {format_number(details['slope'])} indicates {defect}."
        )
    sentences = [summary]
    if details["heterogeneous"] and details["imprecise"]:
        sentences.append(describe_heterogeneity(replace(finding, details={**details, "heterogeneous": []})))
    if details["mean_errors"]:
        sentences.append(describe_centre_miscalibration(finding, is_summary=False))
    sentences.append(describe_prediction_interval(finding) or "Two centres are too few for a prediction interval.")
    if details["excluded"]:
        sentences.append(
            f"With under {MIN_CLASS_COUNT} known to have one of the outcomes, {format_list(details['excluded'])} could "
            "not be pooled."
        )
    return " ".join(sentences), summary


def _render_update(finding: Finding) -> Wording:
    name, change = finding.subject, t"changed the cross-validated log loss by {_get_estimate(finding, 3, signed=True)}"
    verdict = {
        "none": f"No update is recommended: the best candidate, {name},",
        "adopt": f"{name.capitalize()} is worth adopting for similar patients: it",
        "optional": f"{name.capitalize()} is optional, as no important miscalibration was shown: it",
        "uncertain": f"{name.capitalize()} met the selection rule, but its benefit is uncertain: it",
    }[finding.details["status"]]
    return t"{verdict} {change}.", ""


RENDERERS: dict[str, Callable[[Finding], Wording]] = {
    "null_model": _render_null_model,
    "simple_model": _render_simple_model,
    "comparators": _render_comparators,
    "existing_score": _render_existing_score,
    "calibration": _render_calibration,
    "threshold": _render_threshold,
    "coverage": _render_coverage,
    "net_benefit": _render_net_benefit,
    "benefit_at_threshold": _render_benefit_at_threshold,
    "subgroups": _render_subgroups,
    "risk_sets": _render_risk_sets,
    "proportional_hazards": _render_proportional_hazards,
    "transportability": _render_transportability,
    "centre_net_benefit": _render_centre_net_benefit,
    "update": _render_update,
}
