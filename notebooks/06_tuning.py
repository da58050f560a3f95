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
# # Hyperparameter tuning and model selection
#
# The last three chapters tuned their pipelines by a random search. Here we look inside
# it: what it tried, which models overfit, and which pipeline and model come out on top,
# using the training set alone.

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
bootstraps = None

# %%
from riskbook.replication import GridScores, SearchReport, compute_screening_score
from riskbook.reporting import open_chapter

chapter = open_chapter("06", globals(), book="compendium")
settings = chapter.settings
bootstrap = chapter.bootstrap
store = chapter.fit_store
training = chapter.read("training")
fold = chapter.read("folds")
search_settings = chapter.read("settings_03")
grid = chapter.read("imputation") + chapter.read("balancing") + chapter.read("deletion")
chapter.keep("grid", grid)

# %% [markdown]
# ## What was tried
#
# Each model's candidates are drawn at random from the ranges below, the same draws for
# every pipeline. A candidate's out-of-fold risks are pooled, the threshold that gives
# them the best F1 is found, and that F1 is its score. The study went on to narrow its
# ranges by hand after looking at results. A run does not, and cannot tell how any
# ranges in its `spaces` setting were chosen. TabPFN has nothing to tune.
#
# The published search is *exhaustive*: every candidate runs on every fold. *Racing*
# drops the least promising after the first folds. It compares them by *log loss*, which
# charges each patient minus the logarithm of the probability given to their true
# outcome, and is steadier than F1. Forests race with a few trees each. Their finalists
# are those that share the leader's `max_features`, and run on every fold in full.

# %%
chapter.source(compute_screening_score)

# %%
report = SearchReport(grid)
fold_count = len(set(fold))
chapter.say(*report.describe_schedule(search_settings, fold_count))

# %%
caption = "The ranges from which candidates were drawn."
chapter.table("search_spaces", report.tabulate_spaces(search_settings), caption)

# %%
chapter.state(
    "search",
    f"Following Sadek, Rehman et al., we compared {report.format_grid_size()}.",
    *report.describe_method(search_settings, fold_count),
)
if training.X.isna().any(axis=None):
    chapter.state("missing", *report.describe_imputation())
chapter.state("imbalance", report.describe_resampling())

# %% [markdown]
# ## What overfits
#
# A point far below the diagonal is a candidate that does much better in its training
# data (its *apparent* performance) than in new patients. The difference is its
# *optimism*. That need not make it a poor model, but it does make its apparent
# performance a poor guide, as [chapter 7](07_threshold_and_calibration.ipynb) shows.

# %%
caption = (
    "Training against out-of-fold F1 for every candidate, each at its best "
    "threshold, on the folds it ran."
)
chapter.figure("overfitting", report.plot_overfitting(), caption)

# %%
candidate_scores = grid.summarize_candidates()
optimism = candidate_scores["training_f1"] - candidate_scores["validation_f1"]
median_optimism = optimism.groupby(candidate_scores["model"]).median()
chapter.say(report.describe_overfitting(median_optimism))

# %% [markdown]
# ## The selected pair
#
# The pair with the highest score is selected now, without reading the test set. That
# score is the best of many noisy tries, so it is optimistic. The *cross-fitted* F1
# beside it scores each fold with the candidate and threshold chosen on the other folds.
# It still gains a little from being the best of many pairs and, under racing, from the
# early folds' part in naming the finalists; only the test set is free of both, or the
# nested folds of [chapter 14](14_comparison.ipynb).

# %%
selected = grid.get_best_candidate()
cross_fitted_f1 = GridScores(grid.get_predictions(), bootstrap)["f1"]
ranking = report.tabulate_ranking(cross_fitted_f1)

chapter.say(report.describe_selection(cross_fitted_f1, ranking))
chapter.headline(
    selected={"pipeline": selected.pipeline, "model": selected.model},
    search=search_settings["search"],
)

# %%
chapter.name(
    training_f1="Training F1", tuning_f1="Score", cross_fitted_f1="Cross-fitted F1"
)
caption = (
    "The highest-scoring pairs and their hyperparameters. The file has every pair."
)
chapter.table("tuning", ranking, caption, shown=report.format_table(ranking.head(10)))

# %% [markdown]
# ## A reading: stopping on the scored fold
#
# A booster adds trees until its loss on held-back patients stops improving, which is
# *early stopping*. We hold back 15% of each fold's training patients for that, drawn
# before any deletion or resampling, and the final fit uses the folds' median number of
# rounds. The study speaks both of an internal split and of fold-specific evaluation
# sets. On the second reading, the fold being scored helps to choose the model that it
# scores. Below, each booster's best candidate is stopped both ways, with everything
# else the same.

# %%
by_score = sorted(grid.best_candidates.values(), key=lambda candidate: candidate.score)
# A higher score replaces an earlier entry for the same model.
boosters = {best.model: best for best in by_score if best.is_booster}

predictions = grid.compare_early_stopping(
    boosters.values(), training, fold, settings.seed, store
)
stopping = GridScores(predictions, bootstrap)
change = stopping.compute_contrast("log_loss", "scored_fold", reference="inner_split")
chapter.say(
    report.describe_difference(
        change,
        "Apparent log loss",
        first="when boosters stopped on the scored fold",
        second="when they stopped on an inner split",
    )
)

# %%
contrasts = stopping.tabulate_contrasts(
    [("scored_fold", "inner_split")], metrics=["log_loss", "auc", "brier"]
)
chapter.name(
    inner_split="stopping on an inner split (ours)",
    scored_fold="stopping on the scored fold (a reading)",
)
caption = "The reading minus ours, averaged over the boosters, with 95% intervals."
chapter.table("stopping_reading", contrasts, caption)

# %% [markdown]
# ## As published: the mean of the folds
#
# We pool the folds' predictions and take one F1. The study takes F1 in each fold,
# selects by the mean, and reports how F1 and accuracy vary from fold to fold. Here the
# same finalists are chosen its way, each at the one threshold that is best on average.

# %%
by_folds = grid.summarize_folds()
by_folds = by_folds.sort_values("mean_fold_f1", ascending=False, kind="stable")

published_f1 = GridScores(grid.get_predictions("by_folds"), bootstrap)["f1"]
change = (published_f1 - cross_fitted_f1).mean(axis=1)
chapter.say(
    report.describe_fold_mean_selection(by_folds.iloc[0]),
    report.describe_difference(
        change,
        "Averaged over all pairs, cross-fitted F1",
        first="with the folds' mean",
        second="with pooling",
    ),
)

# %%
chapter.name(
    mean_fold_f1="Mean F1 of the folds", f1_sd="SD of F1", accuracy_sd="SD of accuracy"
)
caption = (
    "The best pairs by the mean F1 of the folds, then the folds' cross-fitted "
    "scores. The file has every pair."
)
shown = report.format_table(by_folds.head(10))
chapter.table("across_folds", by_folds, caption, shown=shown)

# %% [markdown]
# The selected pair gives risks. To act on them, we need [a threshold, and good
# calibration](07_threshold_and_calibration.ipynb).
