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
# # The claims
#
# The cohort is the unit, and cohorts are assumed to share no patient. Its seeds are
# averaged first, and since they score overlapping patients, no number of them counts
# for more than scoring the whole cohort once. Cohorts are then pooled by random-effects
# meta-analysis, which allows for *heterogeneity*, or differences between their true
# effects: the variance between cohorts is Paule and Mandel's, and the interval Hartung
# and Knapp's. The *prediction interval* is where the true effect in one more cohort
# should lie.
#
# A claim with several contrasts has each one pooled, with intervals that hold for all
# at once, and is reported by the one least favourable to it. A cohort in which a
# contrast's two sides are the same model, as two imputers are without missing values,
# says nothing of that contrast.

# %% tags=["parameters"]
out = None
budget = None

# %%
from dataclasses import replace

import pandas as pd

from riskbook.metrics import (
    Verdict,
    average_repeats,
    evaluate_intervals,
    pool_random_effects,
)
from riskbook.reporting import PooledClaims, open_chapter

chapter = open_chapter("02", globals(), book="synthesis")
synthesis = chapter.read("study")

# %% [markdown]
# ## What would matter
#
# A claim that one method leads has a *minimal important difference*, the smallest that
# would matter in practice. These are set in the code below. The claims of stability and
# of coverage bring their margins from the runs: by default 0.05 of F1, and 0.02 below
# the target.

# %% tags=["shown"]
MIN_IMPORTANT_DIFFERENCES = {
    "custom_best": 0.02,  # of F1, as are the next five
    "tabpfn_leads": 0.02,
    "tabpfn_imputation": 0.02,
    "mice_between": 0.02,
    "missforest_helps": 0.02,
    "balancing_helps": 0.02,
    "ccirm_best": 0.02,  # of accuracy
    "ccirm_auc": 0.02,
    "ccirm_sensitivity": 0.05,
    "specificity": 0.05,  # over sensitivity
}

# %% [markdown]
# A claim *holds* if every interval lies on its side of the margin, and is *reversed* if
# any lies wholly on the other. There is *no gain worth having* if some interval rules
# out the minimal important difference. Otherwise it is *not distinguishable*: these
# cohorts cannot tell.

# %%
chapter.source(average_repeats, pool_random_effects, evaluate_intervals)


# %% tags=["shown"]
def average_seeds(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return each contrast's mean excess over its target, by cohort."""
    informative = contrasts[contrasts["error"] > 1e-9]
    rows = []
    for names, seeds in informative.groupby(["contrast", "cohort"], sort=False):
        excess = seeds["estimate"] - seeds["target"]
        mean, variance = average_repeats(excess, seeds["error"], seeds["overlap"].max())
        rows.append([*names, mean, variance, seeds["target"].max()])
    columns = ["contrast", "cohort", "estimate", "variance", "target"]
    return pd.DataFrame(rows, columns=columns)


def pool_cohorts(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return simultaneous intervals for the contrasts with two or more cohorts."""
    replicated = estimates[estimates.duplicated("contrast", keep=False)]
    groups = replicated.groupby("contrast", sort=False)
    intervals = {
        contrast: pool_random_effects(
            cohorts["estimate"].to_numpy(),
            cohorts["variance"].to_numpy(),
            comparison_count=len(groups),
        )
        for contrast, cohorts in groups
    }
    return pd.DataFrame(intervals).T


# %% tags=["shown"]
def evaluate_claim(
    name: str, contrasts: pd.DataFrame, estimates: pd.DataFrame
) -> Verdict:
    """Test the pooled `estimates` against the margins stored in `contrasts`."""
    intervals = pool_cohorts(estimates)
    if intervals.empty:
        return Verdict("one cohort only" if len(estimates) else "not tested")

    criterion = contrasts.iloc[0]
    verdict = evaluate_intervals(intervals, criterion["above"], criterion["below"])
    has_unpooled_contrast = len(intervals) < estimates["contrast"].nunique()
    if verdict.verdict == "holds" and has_unpooled_contrast:
        verdict = replace(verdict, verdict="not distinguishable")

    if name in MIN_IMPORTANT_DIFFERENCES and verdict.verdict != "reversed":
        futility = evaluate_intervals(intervals, above=MIN_IMPORTANT_DIFFERENCES[name])
        if futility.verdict == "reversed":
            return replace(futility, verdict="no gain worth having")
    return verdict.negate_claim() if criterion["converse"] else verdict


# %%
claims = synthesis.read_table("claims", ["name", "source", "claim", "test"])
claims = claims.drop_duplicates("name").set_index("name")

COLUMNS = ["contrast", "estimate", "error", "target", "above", "below", "converse"]
estimates, verdicts = {}, {}
for name in claims.index:
    contrasts = synthesis.read_table(f"claim_{name}", [*COLUMNS, "overlap"])
    estimates[name] = average_seeds(contrasts)
    verdicts[name] = evaluate_claim(name, contrasts, estimates[name])

# %%
pooled = PooledClaims(claims, verdicts, estimates, MIN_IMPORTANT_DIFFERENCES)
chapter.keep("pooled", pooled.summary)
chapter.keep("deciding", pooled.reported_estimates)
chapter.headline(claims={name: verdict.verdict for name, verdict in verdicts.items()})

# %% [markdown]
# ## The verdicts

# %%
chapter.say(*pooled.describe_verdicts(own_source="Our question"), key="abstract.claims")

# %%
if verdicts:
    caption = "Each claim's least favourable contrast, pooled, with its 95% interval."
    links = [
        f"#figure-forest_{name}" if name in pooled.reported_estimates else ""
        for name in verdicts
    ]
    formatted = pooled.format_summary()
    chapter.table("pooled_claims", pooled.summary, caption, formatted, links, linked=0)

# %%
if pooled.reported_estimates:
    caption = (
        "Every contrast, with 95% intervals that hold for all of a claim's at once."
    )
    formatted = pooled.format_contrasts()
    chapter.table("pooled_contrasts", pooled.contrasts, caption, formatted)

# %% [markdown] tags=["optional"]
# ## Cohort by cohort
#
# Squares are cohorts, with their 95% intervals. The diamond is the pooled mean, and
# dashed lines are the claim's margins.

# %%
for name in pooled.reported_estimates:
    caption = pooled.format_caption(name)
    chapter.figure(f"forest_{name}", pooled.plot_forest(name), caption)
    chapter.say(*pooled.describe_contrast(name))
