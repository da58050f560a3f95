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
# # The cohorts
#
# Each cohort was analysed on its own, once for each seed. A seed draws the folds, the
# candidates and, unless a study holds out a site or a period, the test set. This paper
# reads only each run's `summary.json` and `tables/`, in which riskbook's own chapters
# put no patient-level data. So hospitals can pool their results without pooling their
# patients.

# %% tags=["parameters"]
out = None
budget = None

# %%
from riskbook.reporting import describe_cohorts, open_chapter

chapter = open_chapter("01", globals(), book="synthesis")
synthesis = chapter.read("study")

# %%
runs = synthesis.read_runs()
cohorts = runs.groupby("cohort", sort=False).agg(
    title=("title", "first"),
    rows=("rows", "first"),
    events=("events", "first"),
    missing_share=("missing_share", "first"),
    seeds=("seed", "count"),
    auc=("auc", "mean"),
)
cohorts.insert(3, "event_rate", cohorts["events"] / cohorts["rows"])
chapter.keep("runs", runs)
chapter.keep("cohorts", cohorts)
chapter.headline(cohorts=len(cohorts), runs=len(runs))

# %%
chapter.say(*describe_cohorts(synthesis, runs, cohorts), key="abstract.data")
chapter.name(missing_share="Proportion missing")
caption = "The cohorts, with the mean AUC of each one's risk model over its seeds."
chapter.table("cohorts", cohorts.reset_index(), caption)

# %% [markdown] tags=["optional"]
# ## Sources

# %%
summaries = {summary["cohort"]: summary for summary in synthesis.read_summaries()}
for cohort, summary in summaries.items():
    chapter.say(summary.get("data_source") or "", lead=cohort)
