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
# # Overview
#
# This paper runs two published studies on one table of patients, and tests their
# conclusions with stricter methods. The *lymphedema study* (Sadek, Rehman et al., BMC
# Medical Research Methodology 2026, doi:10.1186/s12874-026-02805-4) compares seven ways
# of preparing incomplete, imbalanced data across nine models. *CCIRM* (Ünal and
# Gürfidan, Breast Cancer: Targets and Therapy 2026, doi:10.2147/BCTT.S599211)
# calibrates a model and lets it say when it is unsure. Their data are not public, so we
# reproduce their methods and not their numbers. We then develop one risk model, and
# validate it internally.
#
# The prose gives questions and methods only, for every pipeline and model; the settings
# under Provenance say which of them this run included. Every finding is computed from
# this run, its verb included; in the web page it stands beside a blue rule.

# %% tags=["parameters"]
study = None
out = None
budget = None

# %%
from riskbook.replication import shorten_abstract
from riskbook.reporting import open_chapter, tabulate_provenance

chapter = open_chapter("00", globals(), book="compendium")
stated = chapter.read("stated")
results = chapter.read("claims")

# %% [markdown]
# ## Abstract

# %%
conclusion = results.describe_verdicts(
    own_source="Our question", primary=["custom_best", "ccirm_best"]
)
sections = {
    "Data": stated.get_sentences("abstract.data"),
    "Methods": [
        *stated.get_sentences("abstract.methods"),
        *stated.get("abstract.subsample", []),
    ],
    "Results": stated.get_sentences("abstract.results"),
    "Risk model": stated.get_sentences("abstract.risk_model"),
    "Conclusions": [conclusion, "The risk model needs external validation."],
}
abstract = shorten_abstract(sections, optional=stated.get("abstract.optional", []))
for heading, text in abstract.items():
    chapter.say(text, lead=heading, key="abstract")

# %% [markdown]
# ## Which claims hold here?
#
# Each claim links to its contrasts, and to the code that evaluated it. It *holds* if
# all its intervals lie on its side of a margin that is set in the code, and is
# *reversed* if any lies wholly on the other. *Not distinguishable* means that this
# cohort cannot tell, which is no evidence against a claim. A verdict is about this
# cohort only, and does not say whether the authors were right about theirs.

# %%
claims = results.to_frame()
caption = (
    "The claims. Where a claim has several contrasts, the one least favourable to it "
    "is shown, with its 95% interval."
)
links = list("15_claims.ipynb#" + claims["claim"].str.replace(" ", "-"))
chapter.table("claims", claims, caption, results.format_table(), links, linked=0)
chapter.headline(claims=claims["verdict"].to_dict())

# %% [markdown]
# ## A map of the paper
#
# 1. [The cohort](01_data_audit.ipynb): who is in it, what is missing, and is
#    missingness associated with the outcome?
# 2. [Splits](02_splits.ipynb): who is in the training, calibration and test sets?
# 3. [Imputation](03_imputation.ipynb): should missing values be left, or imputed by the
#    mean or by a model?
# 4. [Scaling and balancing](04_scaling_and_balancing.ipynb): what do z-scores and SMOTE
#    do to F1 and to the risks?
# 5. [Case deletion](05_case_deletion.ipynb): is Custom's gain real, or a change in who
#    is scored?
# 6. [Tuning](06_tuning.ipynb): what overfits, and which pair is selected on the
#    training set?
# 7. [Threshold and calibration](07_threshold_and_calibration.ipynb): where is the
#    decision threshold, and are the risks calibrated?
# 8. [Held-out results](08_test_evaluation.ipynb): how does every pair do on new
#    patients?
# 9. [CCIRM](09_conformal.ipynb): which patients can be classified, and with what
#    coverage?
# 10. [SHAP](10_shap.ipynb): what drives the predictions, and is that stable?
# 11. [MICE](11_mice_sensitivity.ipynb): do the conclusions survive multiple imputation?
# 12. [The risk model](12_risk_model.ipynb): how does one stacked ensemble perform in
#     internal validation?
# 13. [Reporting](13_reporting.ipynb): what will a journal ask for, and where is it?
# 14. [The comparison](14_comparison.ipynb): is the risk model as good as the two
#     studies' models?
# 15. [The claims](15_claims.ipynb): what does each verdict rest on?
#
# Chapters 3 to 8, 10 and 11 follow the lymphedema study, and chapter 9 follows CCIRM.
# Where we depart from a study, the chapter usually shows both ways side by side. *As
# published* marks what the authors state. *A reading* marks one way to take a passage
# that can be taken in several, and may not be what they did.
#
# ## Provenance

# %%
provenance = tabulate_provenance(chapter.read("study"), chapter.read("settings"))
chapter.table("provenance", provenance, "The settings, data and software of this run.")

# %% [markdown]
# The analysis begins with [the cohort](01_data_audit.ipynb).
