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
# # Threshold and calibration
#
# A risk becomes a decision at a threshold, and it is worth telling to a patient only if
# it means what it says. This chapter settles both matters for the selected pair, still
# without the test set.

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
bootstraps = None

# %%
import numpy as np

from riskbook.metrics import compute_f1_by_threshold, find_best_threshold, fit_sigmoid
from riskbook.replication import GridScores, SearchReport
from riskbook.reporting import assess_calibration, assess_threshold, open_chapter

chapter = open_chapter("07", globals(), book="compendium")
bootstrap = chapter.bootstrap
grid = chapter.read("grid")
report = SearchReport(grid)

selected = grid.get_best_candidate()
out_of_fold = grid.get_pair_predictions(selected.pair, split="tuning")
outcome = out_of_fold["outcome"].to_numpy()
risk = out_of_fold["risk"].to_numpy()

# %% [markdown]
# ## Choosing the threshold
#
# Lowering the threshold raises sensitivity and lowers *specificity*, the proportion of
# non-events that are classified as negative. The study tries every hundredth and keeps
# the one with the best F1. We do the same, on out-of-fold risks.

# %%
chapter.source(compute_f1_by_threshold, find_best_threshold)

# %%
best_threshold = find_best_threshold(outcome, risk)
f1 = compute_f1_by_threshold(outcome, risk)
near_optimal = np.flatnonzero(f1 >= f1.max() - 0.02) / 100
chapter.say(
    f"For {report.selected_label}, the threshold is {best_threshold:.2f}.",
    f"Thresholds as low as {near_optimal.min():.2f} and as high as "
    f"{near_optimal.max():.2f} come within 0.02 of its F1.",
    assess_threshold(out_of_fold),
)

# %%
figure = report.plot_threshold_metrics(outcome, risk, best_threshold)
caption = "The selected pair out of fold. The line marks its threshold."
chapter.figure("threshold", figure, caption)

# %% [markdown]
# F1 takes no account of the relative harms of a false negative and a false positive. A
# threshold for use in a clinic should come from that judgement instead, as [chapter
# 12](12_risk_model.ipynb) allows.
#
# ## As published: the threshold from the training set
#
# The study states that it swept the threshold on the training data, after refitting. A
# flexible model may overfit those data, so their best threshold may not generalise.
# Here each fold is classified at two thresholds: where F1 was best on the model's
# training data, and where it was best on the other folds' out-of-fold risks. The study
# does not say how it broke ties; both rules take the lowest threshold.

# %%
predictions = grid.get_predictions()
as_published = predictions.assign(threshold=predictions["published_threshold"])
scores = GridScores(predictions, bootstrap)
published_scores = GridScores(as_published, bootstrap)

change = (published_scores["f1"] - scores["f1"]).mean(axis=1)
chapter.say(
    report.describe_difference(
        change,
        "Averaged over all pairs, F1",
        first="with the published threshold rule",
        second="with ours",
    )
)

# %%
median_thresholds = predictions.groupby("model", as_index=False).agg(
    our_threshold=("threshold", "median"),
    published_threshold=("published_threshold", "median"),
)
differences = published_scores.compare_by_model("f1", reference=scores)
by_model = median_thresholds.merge(differences, how="right")
caption = (
    "Median thresholds, and F1 as published minus ours averaged over pipelines, with "
    "simultaneous 95% intervals."
)
chapter.table("threshold_rule", by_model, caption)

# %% [markdown]
# ## Are the risks calibrated?
#
# Of a hundred patients given a risk of 20%, about twenty should have the event. Two
# numbers sum up how far that holds. The *calibration intercept* measures
# *calibration-in-the-large*: it is 0 when risks are right on average, and below 0 when
# they are overestimated. The *calibration slope* is ideally 1, and below 1 indicates
# overfitting. Miscalibration is reported only if one test of the whole curve shows it,
# since multiple tests would often find some by chance.

# %%
subject = "Out of fold, the selected pair"
chapter.say(assess_calibration(out_of_fold, subject=subject))

# %%
same_pipeline = grid.get_predictions("tuning").query("pipeline == @selected.pipeline")
pipeline_scores = GridScores(same_pipeline, bootstrap)
calibration = pipeline_scores.tabulate_calibration().drop(columns="pipeline")
caption = (
    "Out-of-fold calibration of each model "
    f"({report.format_pipelines([selected.pipeline])}), with 95% intervals."
)
chapter.table("calibration", calibration, caption)

# %% [markdown]
# *Logistic recalibration*, a straight line on the log odds, can correct both. In the
# figure, each fold is recalibrated by a line fitted on the others. The line fitted on
# all of them is kept, to be applied to the test set.

# %%
recalibrated = GridScores(out_of_fold, bootstrap).cross_calibrate().predictions
figure = report.plot_recalibration(out_of_fold, recalibrated)
caption = (
    "Out-of-fold calibration of the selected pair, in groups of equal size, with 95% "
    "intervals."
)
chapter.figure("calibration", figure, caption)

# %%
recalibration = fit_sigmoid(outcome, risk)
chapter.keep("recalibration", recalibration)
chapter.state("imbalance", "The selected pair was also scored after recalibration.")
chapter.state("updating", "The selected pair is shown before and after recalibration.")
chapter.state(
    "updating_results",
    "Recalibrating the selected pair on its log odds gave an intercept of "
    f"{recalibration.intercept:.2f} and a slope of {recalibration.slope:.2f}.",
)

# %% [markdown]
# The run has now made every choice for the grid. [The test
# set](08_test_evaluation.ipynb) can be opened.
