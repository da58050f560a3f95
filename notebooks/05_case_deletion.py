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
# # Deleting incomplete patients
#
# The lymphedema study's best results come from its *Custom* pipeline, which deletes
# incomplete non-events and keeps every event. Does that make a better model, or does it
# change who is being scored?

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
candidates = None
search = None
pipelines = None
models = None
spaces = None
max_trees = None
tabpfn_weights = None
tabpfn_members = None
tabpfn_pipelines = None
bootstraps = None
deletion_gaps = None

# %%
from imblearn.pipeline import Pipeline

from riskbook.models import OneHot
from riskbook.replication import (
    PUBLISHED,
    DeleteIncompleteNonEvents,
    GridScores,
    SearchReport,
    select_filtered_rows,
    tune_hyperparameters,
)
from riskbook.reporting import open_chapter

chapter = open_chapter("05", globals(), book="compendium")
settings = chapter.settings
bootstrap = chapter.bootstrap
store = chapter.fit_store
training = chapter.read("training")
fold = chapter.read("folds")
imputation = chapter.read("imputation")

# %% [markdown]
# ## The rule
#
# The rule reads the outcome. That is allowed in training data, but it can never be
# applied to a new patient, whose outcome is what we want to know. So we delete from the
# training data only, and tune and score on everyone. MissForest then imputes the
# remaining missing values, except for TabPFN, which takes them as they are.

# %%
chapter.source(DeleteIncompleteNonEvents.compute_keep_mask)

# %% tags=["shown"]
rule = DeleteIncompleteNonEvents(gaps=settings.deletion_gaps)
missforest = imputation.pipelines["missforest"]["impute"]
custom = Pipeline([("delete", rule), ("impute", missforest), ("one_hot", OneHot())])

# %%
kept = select_filtered_rows(custom, training=training, rows=training)
filtered = training[training.X.index.isin(kept)]
chapter.say(
    f"At {rule.gaps} or more missing values, the rule keeps "
    f"{(filtered.y == 0).sum():,} of the "
    f"{(training.y == 0).sum():,} training non-events.",
    f"Events make up {training.y.mean():.0%} of the training {chapter.terms.unit} and "
    f"{filtered.y.mean():.0%} of those kept.",
)

# %% [markdown]
# ## Scored on everyone
#
# Except for TabPFN, Custom differs from the MissForest pipeline by the deletion alone,
# so their paired difference is the effect of deleting.

# %%
deletion = tune_hyperparameters({"custom": custom}, training, fold, settings, store)
chapter.keep("deletion", deletion)

report = SearchReport(deletion)
chapter.state("pipelines", *report.describe_pipelines())
chapter.say(report.describe_unevaluated_pairs())
chapter.say(*store.list_reached_limits(), key="limits")

# %%
if deletion.best_candidates:
    metrics = ["f1", "auc", "brier"]
    compared = ["missforest", "custom"]
    grid = imputation + deletion
    scores = GridScores(
        grid.get_predictions().query("pipeline in @compared"), bootstrap
    )

    findings = [
        scores.describe_contrast(metric, pipeline="custom", reference="missforest")
        for metric in metrics
    ]
    chapter.say(*findings)
    caption = (
        "Out-of-fold performance in the whole training set under "
        f"{SearchReport(grid).format_pipelines(compared)}, with 95% intervals."
    )
    chapter.figure("deletion", scores.plot_metrics(metrics), caption)

# %% [markdown]
# ## A reading: scored on the filtered patients
#
# The authors state that they deleted from the training data only, and they warn of
# selection bias themselves. Yet two of their figures are hard to reconcile with an
# unfiltered test set. An accuracy fixes the number of errors $E$, and F1 is highest
# when every error is a false positive:
#
# $$F_1 \le \frac{2 \times \text{events}}{2 \times \text{events} + E}$$

# %%
paper = PUBLISHED["lymphedema"]
patient_count = paper["test_patients"]
event_count = paper["test_events"]
reported = paper["tabpfn_custom"]

max_accuracy = reported["accuracy"] + 0.005  # the upper bound before rounding
min_error_count = (1 - max_accuracy) * patient_count
max_f1 = 2 * event_count / (2 * event_count + min_error_count)
chapter.say(
    f"The authors' test set has {patient_count} patients and about {event_count} "
    "events.",
    f"There, their accuracy of {reported['accuracy']} allows an F1 of {max_f1:.2f} at "
    f"most, and they report {reported['f1']}.",
)

# %% [markdown]
# One reading is that those figures come from patients who had passed the filter, as
# they would in cross-validation on the filtered training set. We cannot know. We can
# show what that would do on this cohort: below, the same risks and the same thresholds,
# chosen on filtered patients, are scored first on the filtered patients and then on
# everyone.

# %%
out_of_fold = deletion.get_predictions()
custom_scores = GridScores(out_of_fold, bootstrap)
tuned_on_all = custom_scores.tune_thresholds(out_of_fold)
tuned_on_kept = custom_scores.tune_thresholds(out_of_fold.query("row in @kept"))
by_population = tuned_on_kept.compare_filtered_rows(kept, reference=tuned_on_all)

chapter.name(
    on_filtered_rows="A reading: filtered patients",
    on_all_rows="The same decisions, all patients",
    our_method="Ours: threshold and score from all patients",
)
chapter.say(report.describe_filtered_rows(by_population, "out-of-fold F1"))
caption = "Out-of-fold F1 under Custom, by who is scored, with 95% intervals."
chapter.table("deletion_reading", by_population, caption)

# %% [markdown]
# A difference between the first two columns is no gain for any patient, since the
# models and their decisions are the same in both. The pipelines that the settings
# include have now been tuned, and [the next chapter](06_tuning.ipynb) chooses among
# them.
