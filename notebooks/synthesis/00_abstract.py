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
# # Abstract
#
# One cohort can seldom settle a claim about methods. This paper pools what the cohorts
# of a batch say of the *lymphedema study* (Sadek, Rehman et al., BMC Medical Research
# Methodology 2026, doi:10.1186/s12874-026-02805-4) and of *CCIRM* (Ünal and Gürfidan,
# Breast Cancer: Targets and Therapy 2026, doi:10.2147/BCTT.S599211). It asks whether
# their findings generalise to other cohorts. It cannot say whether they were right
# about their own, which are not public.

# %% tags=["parameters"]
out = None
budget = None

# %%
from riskbook.reporting import open_chapter

chapter = open_chapter("00", globals(), book="synthesis")
stated = chapter.read("stated")

# %%
abstract = {
    "Data": stated.join_sentences("abstract.data"),
    "Claims": stated.join_sentences("abstract.claims"),
    "Seeds": stated.join_sentences("abstract.seeds"),
    "Ranks": stated.join_sentences("abstract.ranks"),
    "Cohorts": stated.join_sentences("abstract.traits"),
}
for heading, text in abstract.items():
    chapter.say(text, lead=heading)

# %% [markdown]
# The chapters give [the cohorts](01_cohorts.ipynb), [each claim's
# evidence](02_claims.ipynb), [the effect of the seed](03_seeds.ipynb), [the ranks of
# pipelines and models](04_ranks.ipynb), and [what the effects depend
# on](05_traits.ipynb).
