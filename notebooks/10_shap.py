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
# # What drives the predictions
#
# A SHAP value is one predictor's contribution to one patient's prediction: start from
# the average prediction, add every predictor's contribution, and you arrive at the
# model's output. It tells us what a model relies on. It does not tell us what causes
# the outcome, and correlated predictors divide their credit unpredictably.

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
shap_rows = None

# %%
from itertools import combinations

import pandas as pd

from riskbook.replication import ShapExplainer, ShapReport
from riskbook.reporting import open_chapter

chapter = open_chapter("10", globals(), book="compendium")
settings = chapter.settings
cohort = chapter.read("cohort")
grid = chapter.read("grid")
training = chapter.read("training")
fold = chapter.read("folds")

# %% [markdown]
# As in the lymphedema study, a model is refitted in each fold and explains only that
# fold's held-out patients, and the folds are pooled. A category's levels are added up
# under its own name. The study explains CatBoost under Custom. We explain that, the
# same model without the deletion, and the selected pair, each if it was evaluated.
#
# Trees and logistic regression are explained exactly, and KNN and the SVM by sampling
# against ten training patients. In a large cohort, the slower models have fewer
# patients explained. TabPFN is too slow to explain, so if it was selected, the best
# other pair stands in.

# %%
explainer = ShapExplainer(
    training, fold, settings.shap_rows, settings.seed, chapter.fit_store
)
scores = {
    pair: best.score
    for pair, best in grid.best_candidates.items()
    if best.model in explainer.supported_models
}
selected = max(scores, key=scores.get, default=None)
published = ("custom", "catboost")
without_deletion = ("missforest", "catboost")

# %%
explanations = {}
for pair in dict.fromkeys([selected, published, without_deletion]):
    if pair in grid.best_candidates and (
        explanation := explainer.explain_pair(grid, pair)
    ):
        explanations[pair] = explanation

TOP_COUNT = 5
report = ShapReport(chapter, cohort, explanations, TOP_COUNT, min_correlation=0.5)

# %% [markdown]
# ## The selected pair
#
# Bars rank the predictors by the mean size of their contributions. In the swarm beside
# them each dot is a patient, and dots to the right pushed the risk up. For a predictor
# with two levels, the one that is named counts as high. Grey dots are missing values,
# or categories with more levels and no order.

# %%
if selected in explanations:
    report.show_top_predictors(selected)
    caption = f"SHAP values of {report.format_pair(selected)}."
    chapter.figure("shap_selected", report.plot_summary(selected), caption)
    chapter.figure(
        "shap_dependence",
        report.plot_dependence(selected),
        "The leading predictors against their SHAP values. Any grey dots at the left "
        "are missing values.",
    )
else:
    chapter.say("The selected pair cannot be explained in terms of the predictors.")

# %% [markdown]
# ## As published: CatBoost under Custom
#
# These are the study's two SHAP figures, drawn for this cohort if that pair was
# evaluated.

# %%
if published in explanations:
    report.show_top_predictors(published)
    figure = report.plot_summary(published)
    chapter.figure("shap_published", figure, "SHAP values of CatBoost under Custom.")
elif published in grid.best_candidates:
    chapter.say("CatBoost under Custom cannot be explained in terms of the predictors.")
else:
    chapter.say("CatBoost was not evaluated under Custom, so it cannot be explained.")

# %% [markdown] tags=["optional"]
# ## Is the ranking stable?
#
# If the leading predictors change rank from fold to fold, their order should not be
# read closely. With more than two folds the fits share training patients, so a new
# cohort would tend to shuffle them more than this.

# %%
compared = [pair for pair in explanations if pair in (selected, published)]
stable_counts, fold_correlations = {}, {}
for pair in compared:
    ranks = explanations[pair].compute_fold_ranks()
    stable_counts[pair] = (ranks.max(axis=1) <= TOP_COUNT).sum()
    fold_correlations[pair] = pd.Series(
        ranks[first].corr(ranks[second]) for first, second in combinations(ranks, 2)
    ).mean()
report.show_stability(stable_counts, fold_correlations)

# %%
caption = "Median rank across the folds, with the best and the worst."
chapter.figure("shap_ranks", report.plot_fold_ranks(compared), caption)

# %% [markdown]
# Two models can rank the predictors differently and still predict alike. Where two
# predictors say much the same, each model may rely on a different one.

# %%
if len(compared) == 2:
    report.show_rank_difference(compared, training.X, min_mutual_information=0.15)

# %%
missing_rates = training.X.isna().mean()
if explanations:
    table, shown = report.tabulate_importance(missing_rates)
    chapter.table(
        "shap_importance",
        table,
        "Each predictor's proportion of a model's total importance, for up to twelve "
        "leading predictors. The file has them all.",
        shown=shown,
    )

# %% [markdown]
# ## What the deletion does
#
# After the filter, every patient left with `deletion_gaps` or more missing values is an
# event. An imputed value looks a little different from a measured one, so a model can
# learn to spot it, and an incomplete column can gain importance for a reason that has
# nothing to do with medicine.

# %%
MIN_MISSING_RATE = 0.1
is_incomplete = missing_rates >= MIN_MISSING_RATE
incomplete = missing_rates.index[is_incomplete]
if published not in explanations or without_deletion not in explanations:
    chapter.say(
        "That needs CatBoost under both Custom and MissForest, and at least one was "
        "not evaluated or could not be explained."
    )
elif incomplete.empty:
    chapter.say(
        f"No predictor is missing in {MIN_MISSING_RATE:.0%} of the training set or "
        "more, so none is examined here."
    )
else:
    importances, effects = [], []
    for explanation in (explanations[published], explanations[without_deletion]):
        importances.append(
            explanation.compute_importance_proportions()[incomplete].sum()
        )
        values = explanation.values[incomplete]
        is_missing = explanation.X[incomplete].isna()
        differences = values.where(is_missing).mean() - values.mask(is_missing).mean()
        effects.append(differences.mean())
    report.show_deletion_effect(importances, effects, is_incomplete, MIN_MISSING_RATE)

# %% [markdown] tags=["optional"]
# ## Against the truth
#
# In a simulated cohort we know how much each predictor really adds to the log odds.

# %%
if cohort.true_drivers is not None:
    for pair in compared:
        importance = explanations[pair].compute_importance()
        true_importance = pd.Series(cohort.true_drivers).reindex(importance.index)
        top = importance.index[:TOP_COUNT]
        report.show_recovery(
            pair,
            is_recovered=top.isin(true_importance.nlargest(TOP_COUNT).index),
            correlation=importance.rank().corr(true_importance.rank()),
            null_predictors=top[true_importance[top] == 0],
        )

# %% [markdown] tags=["closing"]
# No pipeline so far imputes a missing value more than once. [The next
# chapter](11_mice_sensitivity.ipynb) does so several times.
