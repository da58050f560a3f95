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
# # Do the effects follow the cohort?
#
# An imputer should matter more where more is missing, and balancing where events are
# rarer. For each claim, we regress the contrast that [chapter 2](02_claims.ipynb)
# reports on each of those two characteristics, by random-effects meta-regression. That
# takes at least five cohorts. Cohorts differ in much else, so a trend suggests a source
# of heterogeneity and does not show a cause.

# %% tags=["parameters"]
out = None
budget = None

# %%
from riskbook.metrics import fit_meta_regression
from riskbook.reporting import CohortTrends, open_chapter

chapter = open_chapter("05", globals(), book="synthesis")
cohorts = chapter.read("cohorts")
pooled = chapter.read("pooled")
estimates = {
    pooled.loc[name, "claim"]: cohort_estimates.join(cohorts, on="cohort")
    for name, cohort_estimates in chapter.read("deciding").items()
}

# %%
COVARIATES = {
    "missing_share": "the proportion of missing values",
    "event_rate": "the event rate",
}
MIN_COHORTS = 5

regression_data = {}
for claim, table in estimates.items():
    for covariate in COVARIATES:
        complete = table.dropna(subset=covariate)
        if len(complete) >= MIN_COHORTS and complete[covariate].nunique() > 1:
            regression_data[claim, covariate] = complete

# %%
slopes = {}
for (claim, covariate), table in regression_data.items():
    slope = fit_meta_regression(
        table["estimate"].to_numpy(),
        table["variance"].to_numpy(),
        table[covariate].to_numpy(),
        comparison_count=len(regression_data),
    )
    slopes[claim, covariate] = 0.1 * slope  # per ten percentage points

# %%
trends = CohortTrends(slopes, estimates, labels=COVARIATES)
chapter.say(trends.describe_slopes(MIN_COHORTS), key="abstract.traits")
caption = (
    "The change in each claim's contrast for ten more percentage points, with 95% "
    "intervals that hold for all at once."
)
chapter.table("trends", trends.to_frame(), caption)

# %%
PREPROCESSING_CLAIMS = ["custom_best", "missforest_helps", "balancing_helps"]
claims = [
    pooled.loc[name, "claim"] for name in pooled.index if name in PREPROCESSING_CLAIMS
]
caption = (
    "Each cohort's difference in F1 from a step of preprocessing, with its 95% "
    "interval."
)
chapter.figure("traits", trends.plot_estimates(claims), caption)
