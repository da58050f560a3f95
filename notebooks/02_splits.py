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
# # The training, calibration and test sets
#
# Performance is optimistic in the patients used to develop a model. So the test set is
# held out now, and both studies use the same one.

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
folds = None
search_rows = None

# %%
import pandas as pd

from riskbook.checks import build_table_one
from riskbook.models import Sample, draw_search_mask, make_splits
from riskbook.replication import SplitReport
from riskbook.reporting import open_chapter

chapter = open_chapter("02", globals(), book="compendium")
settings = chapter.settings
cohort = chapter.read("cohort")

# %% [markdown]
# ## The split
#
# Unless the study file names a site or a date, patients are shuffled and a fifth is
# held out, stratified by outcome. These are the *test set*, and the other four fifths
# the *training set*.
#
# The lymphedema study divides the training set into *folds* for cross-validation. Each
# fold in turn is scored by a model fitted to the others, which gives every training
# patient an *out-of-fold* risk. CCIRM divides the training set three to one instead,
# into a *fitting set* for its model and a *calibration set*. No split separates
# observations that share an `id`. Without an `id`, this paper takes each observation to
# be a different patient.
#
# In a large cohort the search runs on a subsample of the training patients, which is
# then what "training set" means in chapters 3 to 7 and 10. Only the selected models are
# refitted on the whole training set.

# %% tags=["shown"]
splits = make_splits(cohort, settings)
is_test = splits["part"] == "test"

all_rows = Sample.from_cohort(cohort)
training = all_rows[~is_test].drop_unused_levels()
test = all_rows[is_test]
is_searched = draw_search_mask(training, rows=settings.search_rows, seed=settings.seed)

# %%
search_sample = training[is_searched].drop_unused_levels()
chapter.keep("splits", splits)
chapter.keep("training", search_sample)
chapter.keep("folds", splits.loc[~is_test, "fold"].to_numpy()[is_searched])
chapter.keep("test", test)
chapter.private_table("splits", splits, ids=cohort.ids)
chapter.headline(searched_rows=len(search_sample))

# %%
report = SplitReport(cohort, training, test, chapter.terms, settings.seed)
chapter.state("split", report.describe_method())
chapter.say(report.describe_sizes(settings.folds))
chapter.say(report.describe_subsample(search_sample), key="subsample")
subsample_note = f"The search used a subsample of {len(search_sample):,}."
chapter.state("abstract.subsample", subsample_note if not is_searched.all() else "")
if pooled_levels := report.describe_pooled_levels():
    chapter.say(pooled_levels, key="limits")

# %%
part_type = pd.CategoricalDtype(["fitting", "calibration", "test"])
sizes = splits.groupby(splits["part"].astype(part_type)).agg(
    rows=("row", "size"), patients=("patient", "nunique"), events=("outcome", "sum")
)
sizes["event_rate"] = sizes["events"] / sizes["rows"]
caption = (
    "The three parts. The fitting and calibration sets together are the training set."
)
chapter.table("splits", sizes.reset_index(), caption)

# %%
caption = "The flow of participants through the study."
chapter.figure("participant_flow", report.plot_participant_flow(), caption)

# %% [markdown]
# ## What happens to each part
#
# Every step of this run that learns anything, from a column's mean to a decision
# threshold, is fitted inside the fold that uses it. Chapters 3 to 7 receive only the
# training set, and the library denies them any test data. The risk model of chapter 12
# is internally validated on the whole cohort, in separate folds that inform none of the
# run's choices. If the study holds out a site or a period, the model is validated there
# too.

# %%
workflows = {
    "Lymphedema study": [
        "Training set,\nin folds",
        "Each pipeline\nfitted inside\neach fold",
        "Random search;\nthreshold from\nout-of-fold risks",
        "Choose a pair;\nrefit on all\ntraining rows",
        "Score the\ntest rows",
    ],
    "CCIRM": [
        "Fitting set:\nsearch the\nfamilies by AUC",
        "Freeze the\nselected model",
        "Calibration set:\nsigmoid or\nisotonic",
        "Calibration set:\na conformal cut-\noff for each class",
        "Score the\ntest rows",
    ],
    "The risk model": [
        "Whole cohort,\nin outer folds",
        "Each base learner\nfitted in\ninner folds",
        "Weights and\ncut-offs from\nout-of-fold risks",
        "Score the\nouter fold",
        "Refit on the whole\ncohort and store",
    ],
}
caption = "The two studies' workflows as they are run here, and the risk model's."
chapter.figure("workflow", report.plot_workflows(workflows), caption)
chapter.state("no_leak", report.describe_leakage_prevention())

# %% [markdown]
# ## Are the parts alike?
#
# In a small cohort, chance alone can give the test set a different case mix. This table
# is for description only; the run changes nothing because of it.

# %%
partition = is_test.map({False: "Training", True: "Test"})
outcome = splits["outcome"].map({0: "no event", 1: "event"})
group = partition + ", " + outcome
group_type = pd.CategoricalDtype(sorted(group.unique(), reverse=True))
by_split = build_table_one(cohort, group.astype(group_type))

caption = (
    "Characteristics by split and outcome: median [IQR], or n (% of those recorded)."
)
shown = by_split.drop(columns="Missing")
chapter.table("characteristics_by_split", by_split, caption, shown=shown)
chapter.state(
    "by_split", "Characteristics are tabulated for the training and test sets."
)
chapter.state(
    "one_table",
    "The training and test sets were read from one table, by the same rules.",
)

# %% [markdown]
# The first question for the training set is [how to handle its missing
# values](03_imputation.ipynb).
