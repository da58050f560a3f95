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
# # The claims, one by one
#
# [The overview](00_overview.ipynb) lists the verdicts. Here is what each rests on: the
# claim as the code has it, and every one of its contrasts.

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
bootstraps = None

# %%
from riskbook.metrics import Scores, evaluate_intervals
from riskbook.replication import (
    Claim,
    ClaimResults,
    average_imputations,
    evaluate_differences,
)
from riskbook.reporting import open_chapter

chapter = open_chapter("15", globals(), book="compendium")

# %%
MARGIN = 0.05  # of F1
COVERAGE_MARGIN = 0.02
PIPELINES_EXCEPT_CUSTOM = [
    "none",
    "simple",
    "simple_norm_balance",
    "missforest",
    "missforest_norm",
    "missforest_norm_balance",
]
STABILITY_TEST = (
    f"Their mean F1 within {MARGIN} of MissForest's in each evaluated pipeline but "
    "Custom"
)

LYMPHEDEMA_CLAIMS = {
    "custom_best": Claim(
        "Custom scores best",
        test="Mean F1 over models, against each other evaluated pipeline",
        pipeline="custom",
        distinct_from="missforest",  # the two coincide if the filter deletes no rows
    ),
    "tabpfn_leads": Claim(
        "TabPFN leads",
        test="F1 under Custom and no preprocessing, against each evaluated model",
        model="tabpfn",
        averaged_over=["none", "custom"],
    ),
    "tabpfn_imputation": Claim(
        "TabPFN suffers from imputation",
        test="Its F1 without imputation, against MissForest",
        pipeline="none",
        comparators=["missforest"],
        averaged_over=["tabpfn"],
    ),
    "linear_sensitive": Claim(
        "Linear and distance models are sensitive to preprocessing",
        test=(
            f"Their mean F1 over {MARGIN} from MissForest's in some pipeline but Custom"
        ),
        pipeline="missforest",
        comparators=PIPELINES_EXCEPT_CUSTOM,
        averaged_over=["logistic", "knn", "svm"],
        difference_margin=MARGIN,
    ),
    "forests_stable": Claim(
        "Forests are stable across pipelines",
        test=STABILITY_TEST,
        pipeline="missforest",
        comparators=PIPELINES_EXCEPT_CUSTOM,
        averaged_over=["random_forest", "extra_trees"],
        equivalence_margin=MARGIN,
    ),
    "boosters_stable": Claim(
        "Boosters are stable across pipelines",
        test=STABILITY_TEST,
        pipeline="missforest",
        comparators=PIPELINES_EXCEPT_CUSTOM,
        averaged_over=["lightgbm", "catboost", "xgboost"],
        equivalence_margin=MARGIN,
    ),
    "mice_between": Claim(
        "MICE lies between Simple and Custom",
        test="LightGBM's F1, MICE with the filter",
        pipeline="mice_filtered",
        comparators=["simple"],
        inferior_to=["custom"],
    ),
    "specificity": Claim("Specificity exceeds sensitivity", test="Mean over all pairs"),
}

# %%
CCIRM_CLAIMS = {
    "ccirm_best": Claim(
        "CCIRM beats its comparators",
        test="Accuracy, against each comparator",
        metric="accuracy",
        model="ccirm",
    ),
    "ccirm_auc": Claim(
        "CCIRM has the highest AUC",
        test="AUC, against each comparator",
        metric="auc",
        model="ccirm",
    ),
    "ccirm_sensitivity": Claim(
        "CCIRM has the highest sensitivity",
        test="Sensitivity, against each comparator",
        metric="sensitivity",
        model="ccirm",
    ),
}

# %%
OUR_QUESTIONS = {
    "missforest_helps": Claim(
        "MissForest beats simple imputation",
        test="Mean F1 over models",
        pipeline="missforest",
        comparators=["simple"],
    ),
    "balancing_helps": Claim(
        "Balancing helps",
        test="Mean F1 over models, by SMOTE-Tomek",
        pipeline="missforest_norm_balance",
        comparators=["missforest_norm"],
    ),
    "coverage_holds": Claim(
        "Coverage holds",
        test=(
            f"CCIRM's, above 1 − alpha − {COVERAGE_MARGIN} for each class: in the test "
            "set of the study's split or, without one, on average over repeated splits"
        ),
        noninferiority_margin=COVERAGE_MARGIN,
    ),
}
CLAIMS = {
    "Lymphedema study": LYMPHEDEMA_CLAIMS,
    "CCIRM study": CCIRM_CLAIMS,
    "Our question": OUR_QUESTIONS,
}

# %% [markdown]
# ## How a claim is evaluated
#
# Each claim has contrasts, a metric and a margin that are set in this chapter's code,
# and the run does not adapt them to the cohort. All but the last are evaluated on the
# test set, with intervals that hold for all of a claim's contrasts at once. A claim
# *holds* if every interval lies on its side of the margin, and is *reversed* if any
# lies wholly on the other. The margin is zero unless one is given. *Not
# distinguishable* means that this cohort cannot tell, which is no evidence against a
# claim. Pipelines and models that were not run are left out of the contrasts and their
# means. A claim is *not tested* if no contrast is left, or if the two sides coincide;
# the claim about MICE needs both of its contrasts, and stability needs three contrasts
# whose sides do not. A verdict is about this cohort only, and does not say whether the
# authors were right about theirs.

# %%
chapter.source(
    Claim.evaluate,
    Claim.evaluate_equivalence,
    Claim.evaluate_noninferiority,
    evaluate_differences,
    evaluate_intervals,
)

# %% [markdown]
# The contrasts come from three sets of predictions for the test set: the grid of
# pipelines and models, the multiple imputations, and CCIRM with its comparators.

# %%
pair = ["pipeline", "model"]
grid_predictions = chapter.read("held_out").get_predictions("test")
grid_scores = Scores(grid_predictions, chapter.bootstrap, by=pair)

imputation_scores = Scores(chapter.read("mice"), chapter.bootstrap, by=pair)
mice_scores = average_imputations(imputation_scores)

ccirm = chapter.read("ccirm")
ccirm_predictions = ccirm["predictions"].assign(pipeline="ccirm")
ccirm_scores = Scores(ccirm_predictions, chapter.bootstrap, by=pair)

# %% tags=["shown"]
verdicts = {name: claim.evaluate(ccirm_scores) for name, claim in CCIRM_CLAIMS.items()}
for name, claim in (LYMPHEDEMA_CLAIMS | OUR_QUESTIONS).items():
    if claim.pipeline or claim.model:
        scores = mice_scores if name == "mice_between" else grid_scores
        verdicts[name] = claim.evaluate(scores)

differences = grid_scores["specificity"] - grid_scores["sensitivity"]
verdicts["specificity"] = evaluate_differences(
    {"Specificity minus sensitivity": differences.mean(axis=1)}
)
verdicts["coverage_holds"] = OUR_QUESTIONS["coverage_holds"].evaluate_noninferiority(
    ccirm["coverage"], target=1 - ccirm["alpha"]
)

# %%
results = ClaimResults(CLAIMS, verdicts, is_test_set_fixed=bool(chapter.terms.held_out))
chapter.keep("claims", results)

# %% [markdown]
# ## Custom scores best
#
# [Chapter 5](05_case_deletion.ipynb) examines the deletion, and [chapter
# 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "custom_best")

# %% [markdown]
# ## TabPFN leads
#
# [Chapter 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "tabpfn_leads")

# %% [markdown]
# ## TabPFN suffers from imputation
#
# [Chapter 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "tabpfn_imputation")

# %% [markdown]
# ## Linear and distance models are sensitive to preprocessing
#
# [Chapter 4](04_scaling_and_balancing.ipynb#Z-scores) examines scaling, and [chapter
# 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "linear_sensitive")

# %% [markdown]
# ## Forests are stable across pipelines
#
# [Chapter 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "forests_stable")

# %% [markdown]
# ## Boosters are stable across pipelines
#
# [Chapter 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "boosters_stable")

# %% [markdown]
# ## MICE lies between Simple and Custom
#
# [Chapter 11](11_mice_sensitivity.ipynb#Results) has the analysis. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "mice_between")

# %% [markdown]
# ## Specificity exceeds sensitivity
#
# [Chapter 8](08_test_evaluation.ipynb#Every-pipeline-and-model) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "specificity")

# %% [markdown]
# ## CCIRM beats its comparators
#
# [Chapter 9](09_conformal.ipynb#Against-ordinary-classifiers) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "ccirm_best")

# %% [markdown]
# ## CCIRM has the highest AUC
#
# [Chapter 9](09_conformal.ipynb#Against-ordinary-classifiers) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "ccirm_auc")

# %% [markdown]
# ## CCIRM has the highest sensitivity
#
# [Chapter 9](09_conformal.ipynb#Against-ordinary-classifiers) has every score. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "ccirm_sensitivity")

# %% [markdown]
# ## MissForest beats simple imputation
#
# [Chapter 3](03_imputation.ipynb) asks this out of fold, and [chapter
# 8](08_test_evaluation.ipynb#The-earlier-comparisons,-repeated) on the test set. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "missforest_helps")

# %% [markdown]
# ## Balancing helps
#
# [Chapter 4](04_scaling_and_balancing.ipynb#Balancing) asks this out of fold, and
# [chapter 8](08_test_evaluation.ipynb#The-earlier-comparisons,-repeated) on the test
# set. [The rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "balancing_helps")

# %% [markdown]
# ## Coverage holds
#
# [Chapter 9](09_conformal.ipynb#One-split-is-not-enough) has the analysis. [The
# rule](15_claims.ipynb#How-a-claim-is-evaluated) gave the verdict.

# %%
results.report_claim(chapter, "coverage_holds", is_sample_fixed=True)
