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
# # The cohort
#
# Before any model is fitted, a reader should know who is in the cohort, what was not
# recorded, and whether missingness is associated with the outcome.

# %% tags=["parameters"]
study = None
out = None
budget = None
expected_auc = None
missing_data = None

# %%
from riskbook import load_cohort
from riskbook.checks import audit_cohort
from riskbook.plotting import plot_missingness_by_outcome, plot_missingness_map
from riskbook.reporting import build_cohort_report, open_chapter

chapter = open_chapter("01", globals(), book="compendium")
study_file = chapter.read("study")

# %%
cohort = load_cohort(study_file)
settings = chapter.settings
audit = audit_cohort(study_file, cohort, settings.expected_auc, settings.missing_data)
report = build_cohort_report(cohort, audit)
chapter.keep("cohort", cohort.drop_raw_table())
chapter.keep("terms", audit.terms)

# %% [markdown]
# ## Participants
#
# The outcome has two values. We call a patient with the one to be predicted an *event*,
# and a patient with the other a *non-event*. For a time to event, the outcome of a
# patient who was censored before the horizon is unknown. Each exclusion is counted:
# the study file's eligibility rules, missing outcomes, and any earlier steps that it
# reports.

# %%
chapter.say(*report.text["results.cohort"], key="results.cohort")
chapter.table("flow", audit.flow, "Participant flow.")
chapter.say(audit.findings["repeats"], *cohort.changes)
caption = "Characteristics of patients with and without a recorded outcome."
chapter.table("blank_outcome", audit.blank_outcome, caption)

# %%
chapter.headline(
    data_source=study_file.reporting.get("data_source"),
    rows=len(cohort.outcome),
    events=int(cohort.outcome.sum()),
    missing_share=cohort.predictors.isna().mean(axis=None),
)
chapter.state("title", *report.text["title"])
chapter.state("abstract.data", *report.text["abstract.data"])
chapter.state("flow", *report.text["flow"])
chapter.state("earlier_flow", *report.text["earlier_flow"])
chapter.state("rows", *report.text["rows"])
chapter.state("repeats", audit.findings["repeats"])
chapter.state("outcome", *report.text["outcome"])
if not cohort.follow_up:
    chapter.state("no_time", *report.text["no_time"])

# %% [markdown]
# The table of characteristics has no p-values, because no predictor is selected by
# them. Here and throughout, a category with under five patients is not named.

# %%
caption = report.describe_characteristics()
chapter.table(
    "table_one", report.characteristics, caption, shown=report.characteristics
)
chapter.state(
    "table_one", "Characteristics and missing values are tabulated by outcome."
)

# %%
by_centre = report.characteristics_by_centre
caption = report.describe_characteristics(by_centre=True)
chapter.table("table_one_by_centre", by_centre, caption, shown=by_centre)

# %% [markdown]
# ## How each column was read
#
# A code taken for a quantity, or 999 taken for an age, spoils everything after it
# without raising an error. This dictionary of variables shows what the models will be
# given.

# %%
chapter.table("variables", audit.kinds, "The predictors as they were read.")
chapter.say(*report.text["variables"])
chapter.say(audit.findings["determined"])
chapter.table("sentinels", audit.sentinels, "Possible missing-value codes.")
chapter.state("predictors", *report.text["predictors"])
chapter.state("checks", *report.text["checks"])

# %% [markdown]
# ## Missing values
#
# Imputation assumes that a missing value says nothing beyond what the other columns
# say. If missing values are commoner in one outcome, they carry information of their
# own: a model that sees them can use it, and a rule that deletes incomplete patients
# changes who is left.

# %%
chapter.say(*report.text["results.gaps"], key="results.gaps")
chapter.state("missing", *report.text["missing"])
caption = (
    "Missing values (coloured) in the most incomplete predictors, with patients sorted "
    "by their pattern of missingness."
)
chapter.figure("missingness_map", plot_missingness_map(cohort), caption)

# %%
figure = plot_missingness_by_outcome(cohort)
chapter.figure("missingness_by_outcome", figure, "Proportion missing, by outcome.")

# %%
caption = "Missing values by outcome, with Fisher's exact test."
chapter.table("missingness", audit.missingness, caption, shown=report.missingness)

# %% [markdown]
# ## Outcome leakage
#
# *Leakage* is information in a predictor that was recorded after the outcome was known.
# It inflates any model's performance. The analysis stops if one predictor almost
# determines the outcome, by its value or its missingness, unless the study file lists
# it as `trusted`.

# %%
chapter.say(audit.findings["leaks"])
caption = "The predictors with the highest univariable AUC."
chapter.table(
    "single_predictor_auc",
    audit.univariable_aucs,
    caption,
    shown=report.strongest_predictors,
)

# %% [markdown]
# ## Is the cohort large enough?
#
# Riley and colleagues (doi:10.1002/sim.7992) ask for enough patients to estimate the
# overall risk closely and to keep overfitting small. Their figure depends on how strong
# the signal is expected to be, which the `expected_auc` setting can take from earlier
# studies. Every candidate parameter of a regression with splines counts, whether or not
# selection keeps it. More flexible models need more patients.

# %%
chapter.say(audit.findings["sample_size"], key="sample_size")
chapter.state("development_size", audit.findings["sample_size"])
chapter.state("cautions", *report.text["cautions"])
chapter.state("abstract.limitations", *report.text["abstract.limitations"])
