# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,-all
#     formats: ipynb,py:percent
#     notebook_metadata_filter: -jupytext.text_representation
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Validation
#
# How well does the model discriminate, is it calibrated, and would it improve
# decisions? The answers hold for new patients only if the model was not fitted to the
# patients who are evaluated here.

# %% tags=["parameters"]
study = None
out = None
budget = None
thresholds = None
seed = None
bootstraps = None

# %%
import numpy as np
import pandas as pd

from riskbook.reporting import (
    assess_benefit_at_threshold,
    assess_centre_net_benefit,
    assess_net_benefit,
    assess_performance,
    assess_subgroups,
    assess_transportability,
    describe_horizons,
    open_chapter,
    plot_horizon_calibration,
    report_conclusion,
    report_follow_up,
    report_performance,
    report_risk_groups,
    tabulate_horizons,
)

chapter = open_chapter("03", globals(), book="model")
chapter.name(precision="PPV", ppv="PPV", npv="NPV", the_model="The model")
result = chapter.read("judged").apply_settings(chapter.settings)
findings = []

# %% [markdown] tags=["optional"]
# ## Follow-up
#
# A patient whose follow-up ended before the horizon has an unknown outcome, and to drop
# them would inflate the risk. Instead, those who were followed get *inverse probability
# of censoring weights*. That assumes that censoring is uninformative about a patient's
# risk. Median follow-up is by the reverse Kaplan–Meier method, in which an event
# censors the follow-up.
#
# With *delayed entry* (left truncation), a patient is at risk only after entering the
# study. Those who had the event earlier were never seen, so the weights also allow for
# the probability of having entered. Any sampling weights multiply these.

# %%
chapter.state("results.follow_up")
if result.follow_up:
    median_time = result.compute_median_follow_up()
    observed_risk = result.compute_observed_risk()
    report_follow_up(chapter, result, median_time, observed_risk)

# %% [markdown] tags=["optional"]
# ## Heterogeneity between centres
#
# A model that is right on average can be wrong in every hospital. So each centre is
# evaluated separately, and the estimates are pooled by random-effects meta-analysis.
# *Heterogeneity* is variation between centres beyond chance. It is reported if it is
# significant and the centres span at least 0.05 in the AUC, 0.1 in the O/E ratio or 0.2
# in the calibration slope. The *prediction interval* says what to expect in a new
# centre.

# %%
chapter.state("results.centres")
by_centre = pooled = pd.DataFrame()
if result.centres is not None:
    by_centre = result.compute_centre_metrics()
    pooled = result.compute_pooled_metrics()
    heterogeneity = assess_transportability(by_centre, pooled)
    findings.append(heterogeneity)
    chapter.report_finding(heterogeneity, key="results.centres")

# %%
chapter.figure(
    "centres",
    result.plot_centres() if len(pooled) else None,
    "Performance in each centre, with 95% intervals. The diamond is the random-effects "
    "mean of the within-centre estimates, and not an estimate over all patients. "
    "Dotted lines mark chance for the AUC, and the ideal for the others.",
)

# %%
chapter.figure(
    "centre_calibration",
    result.plot_centre_calibration() if len(pooled) else None,
    "Calibration by centre (at most the six largest), with a pointwise 95% band.",
)

# %%
chapter.table(
    "centres",
    by_centre,
    "Performance in each centre, with 95% intervals.",
    layout="estimates",
)

# %%
names = {"new_low": "new_centre_from", "new_high": "new_centre_to", "p": "p-value"}
chapter.table(
    "pooled",
    pooled.rename(columns=names).reset_index(),
    "Random-effects means of the within-centre estimates, with 95% confidence and "
    "prediction intervals, and the test of heterogeneity. The mean AUC is not the AUC "
    "over all patients.",
    layout="pooled_metrics",
)

# %% [markdown]
# ## Discrimination and calibration
#
# The *AUC* (C-statistic) is the probability that a patient with the event has a higher
# predicted risk than one without. The *observed/expected (O/E) ratio* is ideally 1, and
# below it when risks are too high. *Calibration-in-the-large* is the same comparison on
# the log odds scale, and ideally 0. The *calibration slope* is ideally 1. Below 1 the
# risks are too extreme, which indicates overfitting and calls for *shrinkage* of the
# coefficients. The *null model* has no predictors, and gives everyone the same risk.
#
# A large sample makes a trivial error significant. So a slope or O/E ratio of 0.9 to
# 1.1 is negligible, provided that calibration-in-the-large is within ±0.5.

# %% tags=["shown"]
metrics = result.compute_metrics()
performance = assess_performance(result)

# %%
null_comparison = performance[0]
findings += performance
chapter.keep("figures", metrics)
chapter.keep("usefulness", null_comparison)
captions = report_performance(chapter, result, performance)

# %%
chapter.table("performance", result.tabulate_metrics(), captions["metrics"])

# %%
chapter.figure(
    "calibration",
    result.plot_calibration(),
    "Calibration with a pointwise 95% band, and the risks by outcome.",
)

# %%
chapter.figure("roc", result.plot_roc(), captions["roc"])

# %% [markdown] tags=["optional"]
# ## At each horizon
#
# One model gives the risk at every horizon, so a patient's risk never falls with time.
# It can still be accurate at one horizon and not at another, so each is validated.

# %%
chapter.state("results.horizons")
by_horizon, calibration_figure = pd.DataFrame(), None
if len(result.horizons) > 1:
    results = {horizon: result.at_horizon(horizon) for horizon in result.horizons}
    by_horizon = tabulate_horizons(results)
    calibration_figure = plot_horizon_calibration(results)
    chapter.say(*describe_horizons(by_horizon), key="results.horizons")

# %%
caption = "Performance at each horizon, with 95% intervals."
chapter.table("horizons", by_horizon, caption)

# %%
caption = "Calibration at each horizon, with a pointwise 95% band."
chapter.figure("horizons", calibration_figure, caption)

# %% [markdown]
# ## Clinical utility
#
# Acting at a *threshold probability* of 20% accepts four false positives for each true
# positive. *Net benefit* is the proportion of true positives, minus that of false
# positives at this exchange rate. A model helps only at thresholds where it exceeds
# both default strategies, *treat all* and *treat none*. The text gives the widest
# unbroken range over which a simultaneous 95% band for that gain is above 0. A centre
# is named if the model did worse than a default there, after a Bonferroni correction.

# %%
chapter.keep("thresholds", result.threshold_grid)
net_benefit = result.compute_net_benefit()
reference_threshold = result.reference_threshold
is_illustrative = bool(np.isnan(result.threshold))
over_thresholds = assess_net_benefit(net_benefit, reference_threshold, is_illustrative)
at_threshold = assess_benefit_at_threshold(net_benefit, result.threshold)
findings += [over_thresholds, at_threshold]
chapter.report_finding(over_thresholds, at_threshold, key="results.net_benefit")

# %%
centre_benefit = pd.DataFrame()
if result.centres is not None:
    centre_benefit = result.compute_centre_net_benefit()
    centre_harm = assess_centre_net_benefit(centre_benefit, reference_threshold)
    findings.append(centre_harm)
    chapter.report_finding(centre_harm, key="results.net_benefit")

# %%
benefit_caption = (
    f"at {'an illustrative' if is_illustrative else 'a'} threshold of "
    f"{100 * reference_threshold:g}%, with 95% intervals. The gain is over the better "
    "of treating all and treating none."
)
caption = f"Net benefit by centre {benefit_caption}"
chapter.table("centre_net_benefit", centre_benefit, caption)

# %%
chapter.figure(
    "decision_curve",
    result.plot_decision_curve(),
    "Net benefit per patient, with a pointwise 95% band.",
)

# %%
chapter.table(
    "net_benefit",
    net_benefit,
    "Net benefit with 95% intervals. Those for the gain over the better default hold "
    "at all thresholds at once.",
    layout="net_benefit",
)

# %% [markdown]
# The threshold is a clinical choice, which the data cannot make. A patient at or above
# it is *predicted positive*. The positive predictive value (PPV) is the proportion of
# those who had the event, and the negative predictive value (NPV) the proportion of the
# rest who did not. Under censoring, these and net benefit are Kaplan–Meier estimates
# (Aalen–Johansen with a competing event) on each side of the threshold. A side with
# censored patients and nobody followed to the horizon has no estimate.

# %%
chapter.table(
    "cut_offs",
    result.compute_threshold_metrics(),
    "Classification at each threshold, with 95% intervals.",
    layout="threshold_metrics",
)

# %% [markdown]
# ## Risk groups
#
# The groups are divided at the rounded quartiles of the predicted risk.

# %%
risk_groups = result.compute_risk_groups()
report_risk_groups(chapter, risk_groups)
chapter.table("risk_groups", risk_groups, captions["risk_groups"])

# %%
chapter.figure(
    "incidence",
    result.plot_cumulative_incidence() if result.follow_up else None,
    captions["incidence"],
)

# %% [markdown] tags=["optional"]
# ## Subgroups
#
# The text names a subgroup whose AUC is at least 0.05 below the overall one, or whose
# O/E ratio is outside its margin, if that is significant after a Bonferroni
# correction. Other large differences are given as ranges. The tables' intervals are not
# corrected. Net benefit is at the study's threshold or, without one, at the round
# threshold nearest to the event rate.

# %%
chapter.state("subgroups")  # the checklists link to the section that names this key
chapter.state("results.subgroups")
by_subgroup = result.compute_subgroup_metrics()
if len(by_subgroup):
    overall_auc = null_comparison.details["auc"]  # not pooled by random effects
    fairness = assess_subgroups(by_subgroup, result.alpha, overall_auc)
    findings.append(fairness)
    chapter.report_finding(fairness, key="results.subgroups")

# %%
chapter.table(
    "subgroups",
    by_subgroup,
    "Performance by subgroup, with 95% intervals.",
    layout="estimates",
)

# %%
chapter.table(
    "subgroup_net_benefit",
    result.compute_subgroup_net_benefit(),
    f"Net benefit by subgroup {benefit_caption}",
)

# %% [markdown]
# ## Conclusion

# %%
# The checklists link to the section that names a key.
chapter.state("performance")
chapter.state("as_they_came")
is_external = chapter.book.name == "validation"
report_conclusion(chapter, result, findings, is_external)
