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
# # The held-out results
#
# Each pair is refitted on the whole training set and scores the test set, at the
# threshold chosen in training. The run feeds none of these scores back into a choice.

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
bootstraps = None

# %%
import pandas as pd

from riskbook.models import Sample
from riskbook.replication import (
    GridScores,
    HeldOutReport,
    SearchReport,
    refit_best_candidates,
    select_filtered_rows,
)
from riskbook.reporting import (
    assess_calibration,
    assess_threshold,
    open_chapter,
    summarize_adverse_findings,
)

chapter = open_chapter("08", globals(), book="compendium")
bootstrap = chapter.bootstrap
store = chapter.fit_store
cohort = chapter.read("cohort")
grid = chapter.read("grid")
test = chapter.read("test")
is_training = chapter.read("splits")["part"] != "test"
training = Sample.from_cohort(cohort)[is_training].drop_unused_levels()

# %% tags=["shown"]
held_out = refit_best_candidates(
    grid, training, scored=test, seed=chapter.settings.seed, store=store
)
predictions = held_out.get_predictions("test")
scores = GridScores(predictions, bootstrap)

# %%
report = HeldOutReport(held_out)
chapter.keep("held_out", held_out)
all_predictions = pd.concat([grid.get_predictions(), predictions])
chapter.private_table("predictions", all_predictions, ids=cohort.ids)
chapter.state(
    "search",
    "Each tuned pair was refitted on the training set and evaluated on the test set.",
)

# %% [markdown]
# ## The selected pair
#
# This is the headline result, because the run chose this pair without reading the test
# set. Intervals come from resampling the test patients, except that a proportion of
# exactly 0 or 1, which every resample would repeat, gets the exact binomial interval.

# %%
selected = held_out.get_best_candidate()
selected_predictions = scores.groups[selected.pair]
performance = scores.summarize_group(selected.pair)
calibration = assess_calibration(selected_predictions, subject="It")
decisions = assess_threshold(selected_predictions, subject="Its threshold")

chapter.say(
    report.describe_performance(performance, test, chapter.terms.unit),
    calibration,
    decisions,
    key="results.selected",
)
chapter.headline(
    selected={"pipeline": selected.pipeline, "model": selected.model},
    test=performance.to_dict("index"),
)

# %%
caption = (
    f"The selected pair on the test set, at a threshold of {selected.threshold:.2f}, "
    "with 95% intervals."
)
chapter.table("selected_performance", performance.reset_index(names="metric"), caption)
chapter.state(
    "as_they_came",
    "No pipeline resampled or filtered the validation or test data, except in the "
    "sections "
    "labelled as a reading.",
)

# %%
recalibrate = chapter.read("recalibration")
recalibrated_risk = recalibrate(selected_predictions["risk"])
recalibrated = selected_predictions.assign(risk=recalibrated_risk)

figure = report.plot_recalibration(selected_predictions, recalibrated)
caption = (
    "Held-out calibration of the selected pair, before and after recalibration in "
    "chapter 7, with 95% intervals."
)
chapter.figure("test_calibration", figure, caption)

# %% [markdown]
# ## Every pipeline and model
#
# These are the lymphedema study's two results tables, and its figure of F1 by pipeline,
# for this cohort. A dash marks a pair that was not evaluated. The files also give macro
# and weighted F1.

# %%
caption = "Held-out F1 and AUC of every pair, with 95% intervals."
chapter.figure("test_f1", scores.plot_metrics(["f1", "auc"]), caption)
chapter.say(
    report.describe_unevaluated_pairs(), *store.list_reached_limits(), key="limits"
)

# %%
results = scores.tabulate_pairs(held_out)
shown = report.pivot_pairs(results, ["f1", "accuracy", "brier"])
caption = "Held-out F1, accuracy and Brier score, with 95% intervals."
chapter.table("test_performance", results, caption, shown=shown)

# %%
clinical_metrics = ["auc", "sensitivity", "specificity", "precision"]
results = scores.tabulate_pairs(
    held_out, [*clinical_metrics, "f1_macro", "f1_weighted"]
)
shown = report.pivot_pairs(results, clinical_metrics)
caption = "Held-out AUC, sensitivity, specificity and precision, with 95% intervals."
chapter.table("test_clinical_metrics", results, caption, shown=shown)

# %% [markdown]
# ## The earlier comparisons, repeated
#
# These contrasts are those of chapters 3 to 5. If the test set is smaller than the
# training set, a difference that was clear out of fold may not be distinguishable here.

# %%
comparisons = [
    ("missforest", "simple"),
    ("none", "missforest"),
    ("missforest_norm", "missforest"),
    ("missforest_norm_balance", "missforest_norm"),
    ("custom", "missforest"),
]
contrasts = scores.tabulate_contrasts(comparisons, metrics=["f1", "auc", "brier"])
caption = (
    "Pipeline minus reference on the test set, averaged over the models that both "
    "have, with 95% intervals."
)
chapter.table("test_contrasts", contrasts, caption)

# %% [markdown]
# ## A reading: Custom on a filtered test set
#
# As in [chapter 5](05_case_deletion.ipynb), the same decisions are scored twice: on the
# test patients whom the filter would keep if it knew their outcomes, and on all of
# them.

# %%
custom = grid.pipelines["custom"]
searched = chapter.read("training")
kept_in_training = select_filtered_rows(custom, training=searched, rows=searched)
kept = select_filtered_rows(custom, training=training, rows=test)

out_of_fold = grid.get_predictions("tuning").query("pipeline == 'custom'")
tuned_on_all = GridScores(predictions.query("pipeline == 'custom'"), bootstrap)
tuned_on_kept = tuned_on_all.tune_thresholds(
    out_of_fold.query("row in @kept_in_training")
)
by_population = tuned_on_kept.compare_filtered_rows(kept, reference=tuned_on_all)

# %%
chapter.name(
    on_filtered_rows="A reading: filtered patients",
    on_all_rows="The same decisions, all patients",
    our_method="Ours: threshold and score from all patients",
)
chapter.say(
    f"The filter would keep {len(kept):,} of the {len(test):,} test "
    f"{chapter.terms.unit}.",
    report.describe_filtered_rows(by_population, "held-out F1"),
)
caption = "Held-out F1 under Custom, by who is scored, with 95% intervals."
chapter.table("test_deletion_reading", by_population, caption)

# %% [markdown]
# ## A reading: the best pair in the table
#
# The study's conclusions name the pairs with the highest test scores. If that is how a
# model is selected, its score is optimistic. We estimate that optimism by resampling
# the test patients, taking the best pair each time, and seeing how far it then stands
# above its own score on the full test set.

# %%
observed_f1 = scores["f1"].iloc[0]
selection_bias = scores.estimate_selection_bias("f1")
chapter.say(report.describe_selection_bias(observed_f1, selection_bias))

# %%
differences = scores.compare_with_pair("f1", reference=selected.pair)
superior = differences.query("finding == 'higher'")
chapter.say(report.describe_superior_pairs(superior["pair"]))

# %% [markdown]
# ## As published: thresholds from the training set
#
# The same two tables follow with the study's own threshold rule. The AUC and the Brier
# score do not depend on a threshold, so they are not shown again.

# %%
as_published = predictions.assign(threshold=predictions["published_threshold"])
published_scores = GridScores(as_published, bootstrap)

change = (published_scores["f1"] - scores["f1"]).mean(axis=1)
chapter.say(
    report.describe_difference(
        change,
        "Averaged over all pairs, held-out F1",
        first="with the published threshold rule",
        second="with ours",
    )
)

# %%
results = published_scores.tabulate_pairs(held_out)
shown = report.pivot_pairs(results, ["f1", "accuracy"])
caption = "As published: held-out F1 and accuracy, with 95% intervals."
chapter.table("test_performance_published_threshold", results, caption, shown=shown)

# %%
results = published_scores.tabulate_pairs(held_out, clinical_metrics)
shown = report.pivot_pairs(results, ["sensitivity", "specificity", "precision"])
caption = (
    "As published: held-out sensitivity, specificity and precision, with 95% intervals."
)
chapter.table(
    "test_clinical_metrics_published_threshold", results, caption, shown=shown
)

# %% [markdown] tags=["optional"]
# ## TabPFN's ROC curves
#
# The study draws these under two pipelines. We draw those under which TabPFN has run.

# %%
figure = scores.plot_roc("tabpfn", pipelines=["custom", "none"])
chapter.figure("tabpfn_roc", figure, "TabPFN's held-out ROC curves.")

# %% [markdown] tags=["optional"]
# ## Against the truth
#
# In a simulated cohort each patient's true risk is known, and with it the best that any
# model could do. The true risk draws on the values that are missing, so no model can
# quite reach it.

# %%
if cohort.true_risk is not None:
    results = scores.compare_with_true_risk(cohort.true_risk)
    oracle = results.iloc[0]
    actual = results.set_index(["pipeline", "model"]).loc[selected.pair]
    chapter.say(
        f"On the test set the true risks give an AUC of {oracle['auc']:.3f} and a "
        f"Brier score of {oracle['brier']:.3f}, which no model can beat except by "
        "chance.",
        f"The selected pair has {actual['auc']:.3f} and {actual['brier']:.3f}, and its "
        f"risks are off by {100 * actual['mean_absolute_error']:.1f} percentage points "
        "on average.",
    )

    shown = report.format_table(
        results.query("model in ['true_risk', @selected.model]")
    )
    caption = (
        "The true risks, and the selected model under each pipeline, on the test set."
    )
    chapter.table("truth", results, caption, shown=shown)

    figure = report.plot_true_risk(selected_predictions, cohort.true_risk)
    caption = "The selected pair's held-out risks against the true ones."
    chapter.figure("truth", figure, caption)

# %%
fold_count = len(set(chapter.read("folds")))
method = SearchReport(grid).summarize_method(chapter.read("settings_03"), fold_count)
chapter.state("abstract.methods", method)
chapter.state(
    "abstract.results",
    report.summarize_performance(performance),
    *summarize_adverse_findings([decisions, calibration]),
)
if "custom" in held_out.get_evaluated_pipelines():
    contrast = scores.describe_contrast("f1", pipeline="custom", reference="missforest")
    chapter.state("abstract.results", contrast)
    chapter.state("abstract.optional", contrast)

# %% [markdown] tags=["closing"]
# So far every patient has been given a yes or a no. [The second
# study](09_conformal.ipynb) lets a model say that it cannot tell.
