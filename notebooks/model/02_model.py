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
# # The model
#
# Which predictors carry the risk, in what way, and would other patients have given the
# same answer?

# %% tags=["parameters"]
study = None
out = None
budget = None
primary = None
max_predictors = None
missing_data = None
imputations = None
threshold = None
seed = None
nested_folds = None
equation_refits = None
instability_refits = None
search_rows = None
max_trees = None

# %%
from dataclasses import replace

import pandas as pd

from riskbook import EquationModel, RiskModel, cross_validate_risk, fit_model
from riskbook.model_selection import BootstrapRefitter, ValidationStrategy
from riskbook.models import compute_hazard_trends, summarize_associations
from riskbook.plotting import (
    plot_associations,
    plot_importance,
    plot_instability,
    plot_participant_flow,
)
from riskbook.reporting import (
    HAZARDS_TEST,
    DevelopmentReport,
    assess_instability,
    assess_proportional_hazards,
    open_chapter,
    summarize_adverse_findings,
)

chapter = open_chapter("02", globals(), book="model")
settings = chapter.settings
study_file = chapter.read("study")
# The study file may have moved since the cohort was saved.
cohort = replace(chapter.read("cohort"), study=study_file)

# %% [markdown]
# ## The procedure
#
# In the *regression model*, each continuous predictor enters as a *restricted cubic
# spline*, a smooth curve, so none is categorised. *Shrinkage* pulls every coefficient
# toward zero, by a penalty that is estimated from the data: small for a strong
# predictor, and large for a weak one. *Backward elimination* then removes the
# predictors that add no more than chance would.
#
# By default, missing predictors are handled by *multiple imputation*. Each missing
# value is drawn several times, from patients with similar predictors and outcome, and
# one model is fitted to all the completed tables. A new patient's outcome is unknown,
# so their missing values are imputed from their other predictors alone.
#
# The *stacked ensemble* combines the predictions of several regressions, random forests
# and boosted trees, and cannot be printed. The `primary` setting names one of the two
# as the primary model, and the other is its comparator.
#
# The *strategy* of internal validation is fixed before anything is fitted. With centres
# it is *internal-external cross-validation*, which leaves out each centre in turn.
# Otherwise it uses the study's `split`, or else cross-validation.

# %% tags=["shown"]
shared_options = {
    "missing_data": settings.missing_data,
    "imputations": settings.imputations,
    "prevalence": cohort.prevalence,
    "random_state": settings.seed,
}
equation = EquationModel(
    max_predictors=settings.max_predictors,
    keep=[*study_file.keep, *study_file.added],
    linear=study_file.linear,
    interactions=study_file.interactions,
    reference=study_file.reference,
    **shared_options,
)
stack = RiskModel(max_trees=settings.max_trees, n_jobs=1, **shared_options)
estimators = {"equation": equation, "stack": stack}
primary_estimator = estimators[settings.primary]

# %% tags=["shown"]
strategy = ValidationStrategy.from_cohort(cohort, settings)
model = fit_model(equation, cohort, fit_cache=chapter.fit_store)

# %%
chapter.keep("estimators", estimators)
chapter.keep("fitted", model)
report = DevelopmentReport(chapter, cohort, model.estimator)
chapter.say(*report.describe_building(stack), key="building")
chapter.state("imbalance", "No correction for class imbalance was applied.")
report.report_preprocessing()

# %% [markdown]
# ## Which predictors matter?
#
# A predictor's *importance* is the standard deviation of its term, as a proportion of
# the sum over all the terms. Its *selection frequency* is the proportion of *bootstrap*
# samples, drawn from the cohort with replacement, in which the whole procedure selects
# it again.

# %% tags=["shown"]
refitter = BootstrapRefitter(
    cohort,
    subsample_size=settings.search_rows,
    seed=settings.seed,
    fit_cache=chapter.fit_store,
)
frequency = refitter.compute_selection_frequency(equation, settings.equation_refits)

# %%
effects = model.estimator.effects_
term_sds = pd.Series({name: term.contribution_sd for name, term in effects.items()})
candidates = frequency.index
ranking = pd.DataFrame(
    {
        "predictor": candidates.map(cohort.get_label),
        "importance": (term_sds / term_sds.sum()).reindex(candidates).fillna(0),
        "chosen": frequency,
    }
).sort_values(["importance", "chosen"], ascending=False)
report.report_predictors(ranking, settings.equation_refits)

# %%
caption = report.describe_importance_figure()
chapter.figure("importance", plot_importance(ranking), caption)
caption = "Predictor importance and bootstrap selection frequency."
chapter.table("importance", ranking, caption, shown=report.format_table(ranking))

# %% [markdown]
# ## Associations with the outcome
#
# A ratio for one unit means little, and a curve has no single one. So a continuous
# predictor's ratio compares its upper quartile with its lower, and a category's
# compares it with the reference. A non-monotonic curve gets several. An *unadjusted*
# ratio is from a regression on that predictor alone. An *adjusted* ratio holds the
# model's other predictors fixed; it is shrunk, and its interval does not allow for
# selection. Neither is a causal effect.

# %%
caption = (
    f"The adjusted {report.ratio_name} of each leading predictor relative to a "
    "reference value, with 95% confidence intervals."
)
chapter.figure("shapes", model.plot_effects(), caption)

# %%
ratios = summarize_associations(model.estimator, cohort)
chapter.state("building", report.describe_unadjusted_method())
chapter.table("ratios", ratios, *report.report_associations(ratios))

# %%
figure = plot_associations(ratios, report.ratio_name)
chapter.figure("associations", figure, report.describe_forest_plot(ratios))

# %% [markdown] tags=["optional"]
# ## Do the effects hold over time?
#
# A hazard ratio is meant to be the same early and late in follow-up. We test each term
# for a trend with time. Where that *proportional hazards* assumption fails, the ratio
# above is an average, so we also give it before and after the median event time.

# %%
chapter.state("results.hazards")
tests, period_ratios = pd.DataFrame(), None
if cohort.follow_up and effects:
    tests, period_ratios = compute_hazard_trends(model.estimator, cohort)
    unit = cohort.follow_up.horizon.unit
    finding = assess_proportional_hazards(tests, period_ratios, unit)
    chapter.say(finding, key="results.hazards")
    chapter.state("cautions", *summarize_adverse_findings([finding]))
    chapter.state("building", HAZARDS_TEST)
    if finding.is_adverse:
        chapter.state("abstract.limitations", "non-proportional hazards")

# %%
caption = "The score test of proportional hazards, by term."
chapter.table("hazards_test", tests.reset_index(), caption, layout="tests")

# %%
chapter.table("period_ratios", *report.build_period_table(period_ratios))

# %% [markdown]
# ## Stability of individual risks
#
# A good AUC does not imply stable risks. The same refits show how far each patient's
# risk would have changed with another sample, and with it the calibration curve and the
# decisions.

# %%
if settings.primary == "equation":
    refit_count = settings.equation_refits
else:
    refit_count = settings.instability_refits
original, refits = refitter.predict_risks(
    primary_estimator, refit_count, threshold=settings.threshold
)
chapter.say(
    assess_instability(original, refits),
    report.describe_subsample(len(original)),
    key="results.stability",
)

# %%
MAX_STABLE_CHANGE = 0.05  # a larger mean absolute change in risk is a limitation
original_risk = refits["row"].map(original.set_index("row")["risk"])
mean_change = (refits["risk"] - original_risk).abs().mean()
if mean_change > MAX_STABLE_CHANGE:
    chapter.state(
        "cautions",
        f"Individual risks changed by {100 * mean_change:.0f} percentage points, on "
        "average, between bootstrap refits.",
    )
    chapter.state("abstract.limitations", "unstable individual risks")

# %%
caption = (
    "Instability over bootstrap refits, each applied to the original patients. The "
    "dashed lines in the first panel hold 95% of the risks."
)
chapter.figure("instability", plot_instability(original, refits), caption)

# %% [markdown]
# ## Internal validation
#
# Performance in the patients that a model was fitted to is *optimistic*. So the whole
# procedure, with its splines, penalties and selection, is repeated in each training
# set, and evaluated in the patients who were left out.

# %% tags=["shown"]
result = cross_validate_risk(
    primary_estimator, cohort, cv=strategy, fit_cache=chapter.fit_store
)

# %%
chapter.keep("scheme", strategy)
chapter.keep("judged", result)
chapter.private_table("predictions", result.rows, ids=cohort.ids)
chapter.say(*report.describe_split(strategy), key="split")
report.report_validation(strategy, refit_count)

# %%
outcome = strategy.sample.outcome_states
partitions = {"Analysed": outcome}
if strategy.kind == "held-out":
    partitions["Training set"] = outcome[~cohort.held_out]
    partitions["Held-out test set"] = outcome[cohort.held_out]
figure = plot_participant_flow(cohort.flow, partitions)
chapter.figure("participant_flow", figure, "Participant flow.")

# %%
chapter.state("no_leak", "Every step of this run used the training data alone.")
chapter.state("updating", "This run updated no model.")
chapter.state("updating_results")
chapter.state(
    "by_split",
    "In cross-validation every patient serves in both training and testing, so one "
    "table describes both."
    if strategy.kind == "nested"
    else "",
)
