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
# # Comparisons
#
# Each comparator is internally validated in the same way as the model, in the same
# patients, and each result is a paired difference. A verdict weighs size as well as
# significance. A difference needs a 95% interval that excludes zero, and is *slight* if
# it is under 0.02 in AUC or 0.01 in log loss. There is *no important gain* if the
# intervals exclude a gain of either size.

# %% tags=["parameters"]
study = None
out = None
budget = None
primary = None
missing_data = None
seed = None
bootstraps = None

# %%
from dataclasses import replace

from sklearn.base import clone

from riskbook import cross_validate_risk
from riskbook.metrics import Scores
from riskbook.model_selection import (
    CachedEstimator,
    ExistingModels,
    PairedComparison,
    list_missing_data_methods,
    tabulate_differences_from_last,
)
from riskbook.models import run_added_value_tests
from riskbook.reporting import (
    ComparisonReport,
    assess_calibration,
    assess_comparison,
    open_chapter,
    report_missing_data_sensitivity,
)

chapter = open_chapter("04", globals(), book="model")
settings = chapter.settings
store = chapter.fit_store
study_file = chapter.read("study")
cohort = chapter.read("cohort")
strategy = chapter.read("scheme")
estimators = chapter.read("estimators")
thresholds = chapter.read("thresholds")
result = replace(
    chapter.read("judged"), resamples=settings.bootstraps, seed=settings.seed
)
report = ComparisonReport(chapter, result, cohort)
chapter.state("abstract.question")
chapter.state("conclusion.question")

# %% [markdown] tags=["optional"]
# ## Added value
#
# Two questions differ. Are the added predictors associated with the outcome, given the
# others? A *likelihood-ratio test* of nested unpenalised models answers that. Sampling
# weights and repeated patients invalidate it, so they get a robust Wald test.
#
# Do they improve prediction enough to matter? For that, model development is repeated
# without them, so that other predictors can take their place. A significant test often
# comes with a small change in the AUC, the Brier score and net benefit.


# %%
def compare_without(names: list[str]) -> PairedComparison:
    """Compare the primary model with one that is developed without `names`."""
    estimator = estimators[settings.primary]
    if settings.primary == "equation":
        estimator = estimator.remove_predictors(names)
    reduced = strategy.predict_out_of_sample(
        CachedEstimator(estimator, store), without=names
    )
    label = report.format_predictors(names)
    return PairedComparison(label, result.rows, reduced, result.bootstrap)


# %%
added = list(dict.fromkeys(study_file.added))
subsets, tests = [], []
if added:
    subsets = [added, *([name] for name in added if len(added) > 1)]
    regression = chapter.read("fitted").estimator
    tests = run_added_value_tests(regression, strategy.sample, subsets)
additions = [compare_without(names) for names in subsets]
report.report_added_value(
    [
        assess_comparison(addition, "added_value", test)
        for addition, test in zip(additions, tests, strict=True)
    ]
)

# %%
chapter.table("added", *report.build_added_table(additions, tests))
chapter.figure(
    "added_net_benefit", *report.build_added_decision_figure(additions, thresholds)
)
chapter.table(
    "added_net_benefit", *report.build_net_benefit_table(additions, thresholds, "added")
)

# %% [markdown] tags=["optional"]
# ## Existing scores
#
# Each is compared with the model in the validation patients whom both can score. If it
# was developed in any of these patients, its performance here is optimistic.
#
# A formula or an equation file gives risks, which are used as published. A plain score
# does not, so it is *recalibrated*: in each training set, a regression on the score
# alone converts it to a risk. Its calibration is then that of the conversion, and says
# nothing about any published table of risks.

# %%
existing = ExistingModels(result, cohort, study_file).pair_with_model(strategy)
findings = [assess_comparison(pair, "existing_model") for pair in existing]
calibration = [
    assess_calibration(pair.comparator_rows, subject=pair.name)
    for pair in existing
    if pair.is_estimable and not pair.is_recalibrated
]
report.report_existing_scores(findings, calibration)

# %%
chapter.table("existing_scores", *report.build_existing_table(existing))
chapter.table("existing_equations", *report.build_existing_performance_table(existing))
chapter.figure("existing_roc", *report.build_roc_figure(existing))
chapter.figure("existing_calibration", *report.build_calibration_figure(existing))

# %%
chapter.figure(
    "existing_net_benefit", *report.build_decision_figure(existing, thresholds)
)
chapter.table(
    "existing_net_benefit",
    *report.build_net_benefit_table(existing, thresholds, "existing_score"),
)

# %% [markdown]
# ## Would the stacked ensemble predict better?
#
# It can learn interactions that the regression model lacks, but it cannot be printed.
# If the model was not shown to beat the null model, the abstract reports this
# comparison only when it favours the ensemble.

# %% tags=["shown"]
stack = cross_validate_risk(estimators["stack"], cohort, cv=strategy, fit_cache=store)
equation = cross_validate_risk(
    estimators["equation"], cohort, cv=strategy, fit_cache=store
)
ensemble = PairedComparison(
    "The regression model", stack.rows, equation.rows, result.bootstrap
)

# %%
is_useful = not chapter.read("usefulness").is_adverse
finding = assess_comparison(ensemble, "stacked_ensemble")
report.report_ensemble(finding, is_in_abstract=is_useful or finding.verdict == "better")
chapter.table("models", *report.build_ensemble_table(ensemble))

# %% [markdown]
# ## How many predictors are needed?
#
# The regression model is allowed more and more predictors, and selects them again in
# every fit. The best point on this curve is slightly optimistic, so choose a size for
# its convenience.

# %%
SIZES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
min_size = len(estimators["equation"].forced_predictors)
max_size = cohort.predictors.shape[1]
sizes = [size for size in SIZES if min_size <= size < max_size] + [max_size]

risks = CachedEstimator(estimators["equation"], store).score_each_size(
    strategy.sample, strategy.splits, sizes
)
size_scores = Scores(
    {size: strategy.assign_design(risks[size]) for size in sizes},
    result.bootstrap,
    by="most_predictors",
)
by_size = tabulate_differences_from_last(size_scores, ["auc", "log_loss"])

# %%
AUC_MARGIN = 0.01
is_close = by_size["auc"] >= -AUC_MARGIN
stays_close = is_close.iloc[::-1].cummin()  # at this size and at every larger one
if stays_close.any() and is_useful:
    sufficient_size = by_size.loc[stays_close, "most_predictors"].min()
    report.report_sufficient_size(sufficient_size, AUC_MARGIN)

# %%
chapter.figure("by_size", *report.build_size_figure(by_size))
chapter.table("by_size", *report.build_size_table(by_size))

# %% [markdown] tags=["optional"]
# ## Does the handling of missing values matter?
#
# The whole procedure is repeated with each method, and scores the same patients. A
# *missing indicator* gives "not recorded" a coefficient of its own. A *complete-case
# analysis* learns only from patients with every predictor.
#
# Random folds can favour indicators. If the sicker patients had more tests, a missing
# test predicts the outcome, in every fold alike. That is a fact about this hospital's
# habits. Where everyone is tested, the same model takes everyone for a sicker patient,
# and its risks are too high. So do not choose the method by this table.

# %%
by_method = {}
for method in list_missing_data_methods(strategy):
    estimator = clone(estimators[settings.primary]).set_params(missing_data=method)
    validated = cross_validate_risk(estimator, cohort, cv=strategy, fit_cache=store)
    by_method[method] = replace(validated, resamples=result.resamples, seed=result.seed)

# %%
chapter.state("results.missing_data")
sensitivity = report_missing_data_sensitivity(chapter, by_method, cohort)
caption = "Performance by the method for missing predictors, with 95% intervals."
chapter.table("missing_data", sensitivity, caption)
