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
# # Multiple imputation
#
# Single imputation treats an imputed value as if it had been measured. Multiple
# imputation by chained equations (MICE) draws several plausible values instead, and
# repeats the analysis on each completed table. The lymphedema study uses it as a check
# on its conclusions. Do they survive it here?

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
candidates = None
search = None
spaces = None
max_trees = None
mice_imputations = None
bootstraps = None

# %%
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from riskbook.models import ColumnKindTransformer, OneHot, Sample
from riskbook.replication import (
    ChainedEquations,
    ImputationScores,
    refit_best_candidates,
    report_multiple_imputation,
    tune_hyperparameters,
)
from riskbook.reporting import open_chapter

chapter = open_chapter("11", globals(), book="compendium")
settings = chapter.settings
store = chapter.fit_store
grid = chapter.read("grid")
search_sample = chapter.read("training")
fold = chapter.read("folds")
test = chapter.read("test")
is_training = chapter.read("splits")["part"] != "test"
training = Sample.from_cohort(chapter.read("cohort"))[is_training].drop_unused_levels()

# %% [markdown]
# ## The pipelines
#
# Each incomplete column is drawn in turn from a Bayesian ridge regression on the
# others, for ten rounds. As published, the Custom filter comes first, and LightGBM is
# tuned on the result. We run it without the filter too, so that the effect of MICE can
# be told from the effect of deleting. The outcome takes no part in the imputation,
# since a new patient has none.

# %% tags=["shown"]
delete = ("delete", grid.pipelines["custom"]["delete"])
one_hot = ("one_hot", OneHot())
scale = ("scale", ColumnKindTransformer(numbers=StandardScaler()))

pipelines = {}
for draw in range(settings.mice_imputations):
    mice = ("impute", ChainedEquations(random_state=settings.seed + draw))
    pipelines[f"mice {draw}"] = Pipeline([one_hot, mice, scale])
    pipelines[f"mice_filtered {draw}"] = Pipeline([delete, one_hot, mice, scale])

# %%
pairs = [(name, "lightgbm") for name in pipelines]
tuning = tune_hyperparameters(pipelines, search_sample, fold, settings, store, pairs)
refitted = refit_best_candidates(
    tuning, training, scored=test, seed=settings.seed, store=store
)

# %%
is_lightgbm = "model == 'lightgbm'"
out_of_fold = (tuning + grid).get_predictions().query(is_lightgbm)
held_out = refitted + chapter.read("held_out")
test_predictions = held_out.get_predictions("test").query(is_lightgbm)
chapter.keep("mice", test_predictions)

# %% [markdown]
# ## Results
#
# As in the study, a score for MICE is the mean over its imputations. The range of F1
# between them shows how much depends on one random draw.

# %%
report_multiple_imputation(chapter, tuning, training)
chapter.say(*store.list_reached_limits(), key="limits")

# %%
scores = {
    "Out of fold": ImputationScores(out_of_fold, chapter.bootstrap),
    "Test rows": ImputationScores(test_predictions, chapter.bootstrap),
}
order = ["simple", "missforest", "mice", "custom", "mice_filtered"]
results = pd.concat(
    {split: scores[split].summarize(order) for split in scores},
    names=["scored_on", "pipeline"],
)
chapter.name(lowest_f1="Lowest F1", highest_f1="Highest F1")
caption = "LightGBM under each evaluated method of imputation, with 95% intervals."
chapter.table("mice", results.reset_index(), caption)

# %% [markdown]
# The comparisons are paired, and each needs LightGBM under both of its pipelines. Three
# change only the imputer: MICE against the single imputers without the filter, and
# against Custom with it. The fourth is one of the study's own, and changes the filter
# and the imputer together.

# %%
contrasts = [
    ("mice", "simple"),
    ("mice", "missforest"),
    ("mice_filtered", "custom"),
    ("mice_filtered", "simple"),
]
metrics = ["f1", "auc"]
differences = pd.concat(
    {split: scores[split].compute_contrasts(contrasts, metrics) for split in scores},
    names=["scored_on", None],
)
caption = "Pipeline minus reference for LightGBM, with 95% intervals."
chapter.table("mice_contrasts", differences.reset_index("scored_on"), caption)

# %%
test_scores = scores["Test rows"]
chapter.say(
    "On the test set:",
    test_scores.describe_contrast("f1", pipeline="mice", reference="missforest"),
    test_scores.describe_contrast("f1", pipeline="mice_filtered", reference="custom"),
)

# %% [markdown]
# MICE assumes, as MissForest does, that what is missing can be inferred from what is
# recorded. Agreement between them is no proof of that. That ends the two studies. [The
# next chapter](12_risk_model.ipynb) develops one risk model.
