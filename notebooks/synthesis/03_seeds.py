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
# # How much rests on the seed
#
# A study usually reports one split. With the patients and the code unchanged, does
# another seed select the same model, and the same verdicts? This chapter assumes that a
# cohort's runs differ only in their seed, and does not check it.

# %% tags=["parameters"]
out = None
budget = None

# %%
import pandas as pd

from riskbook.reporting import SeedVariation, open_chapter

chapter = open_chapter("03", globals(), book="synthesis")
synthesis = chapter.read("study")
runs = chapter.read("runs")

# %% [markdown]
# For each cohort with several seeds, we compare the pipeline and model that its runs
# selected, and take the range of their held-out F1.

# %%
scores = synthesis.read_table("test_performance", ["pipeline", "model", "f1"])
scores = scores.astype({"pipeline": str, "model": str, "cohort": str})
selected = runs.dropna(subset="model").merge(scores)
selected = selected[selected.duplicated("cohort", keep=False)]

by_cohort = selected.groupby("cohort")
selection_changes = pd.DataFrame(
    {
        "changed": by_cohort[["pipeline", "model"]].nunique().max(axis=1) > 1,
        "f1_range": by_cohort["f1"].max() - by_cohort["f1"].min(),
    }
)

# %% [markdown]
# For each claim, we count the cohorts that tested it at two seeds or more, those whose
# verdicts differed, and those in which it both held and was reversed.

# %%
verdicts = synthesis.read_table("claims", ["claim", "verdict"])
tested = verdicts[verdicts["verdict"] != "not tested"]
rows = []
for (claim, _), seeds in tested.groupby(["claim", "cohort"], sort=False):
    distinct = set(seeds["verdict"])
    if len(seeds) > 1:
        rows.append([claim, 1, len(distinct) > 1, {"holds", "reversed"} <= distinct])
cases = pd.DataFrame(rows, columns=["claim", "cohorts", "changed", "opposite"])
verdict_changes = cases.groupby("claim", sort=False).sum()

# %%
variation = SeedVariation(selection_changes, verdict_changes)
chapter.say(variation.describe_selections(), key="abstract.seeds")
chapter.name(f1="Held-out F1")
table = selected[["cohort", "seed", "pipeline", "model", "f1"]]
chapter.table("winners", table, "The pair that each run selected, and its score.")

# %%
chapter.say(variation.describe_verdicts(), key="abstract.seeds")
chapter.name(changed="Verdict changed", opposite="Both held and reversed")
caption = "The cohorts that tested each claim at two seeds or more."
chapter.table("verdicts_by_seed", verdict_changes.reset_index(), caption)
