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
# # Average ranks
#
# Scores differ far more between cohorts than between methods, so we rank the methods
# within each run, by their mean held-out score. Pipelines are compared over the models
# that all of them could run, and models over such pipelines. If a run has missing
# values and includes the pipeline with no preprocessing, that leaves out logistic
# regression, KNN and the SVM, the models that z-scores can help. If a run lacks a
# method, the others' ranks are stretched over the full scale. Ranks are averaged over a
# cohort's seeds, and then over cohorts. A rank says nothing of how large a difference
# is.

# %% tags=["parameters"]
out = None
budget = None

# %%
import pandas as pd

from riskbook.reporting import open_chapter, report_ranks

chapter = open_chapter("04", globals(), book="synthesis")
synthesis = chapter.read("study")

# %%
METRICS = ["f1", "auc"]
scores = synthesis.read_table("test_performance", ["pipeline", "model", *METRICS])
scores = scores.dropna()


# %% tags=["shown"]
def compute_ranks(
    scores: pd.DataFrame, kind: str, averaged_over: str, metric: str
) -> pd.DataFrame:
    """Return a row for each cohort and a column for each method. The best is 1."""
    methods = scores[kind].unique()
    run_ranks = {}
    for run, rows in scores.groupby(["cohort", "seed"]):
        grid = rows.pivot(index=averaged_over, columns=kind, values=metric).dropna()
        ranks = grid.mean().round(9).rank(ascending=False)
        run_ranks[run] = 1 + (ranks - 1) * (len(methods) - 1) / (len(ranks) - 1)
    cohort_ranks = pd.DataFrame(run_ranks).T.groupby(level=0).mean()
    return cohort_ranks.reindex(columns=methods)


# %% [markdown]
# A method ranks better or worse than the middle if its *t* interval across cohorts
# excludes the middle rank, after a Bonferroni correction for the number of methods.

# %%
for kind, averaged_over in [("pipeline", "model"), ("model", "pipeline")]:
    if scores[kind].nunique() < 2:
        chapter.say(f"There were fewer than two {kind}s to rank.")
        continue
    ranks = {
        metric: compute_ranks(scores, kind, averaged_over, metric) for metric in METRICS
    }
    report_ranks(chapter, kind, ranks, key="abstract.ranks")
