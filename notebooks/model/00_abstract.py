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

# %% tags=["parameters"]
study = None
out = None
budget = None

# %%
from riskbook.reporting import build_abstract, open_chapter

chapter = open_chapter("00", globals(), book="model")
stated = chapter.read("stated")
population = chapter.read("study").reporting.get("population", "")

# %%
for heading, text in build_abstract(stated, population).items():
    chapter.say(text, lead=heading, key="abstract")

# %% [markdown]
# Every finding is computed from this run, its verb included, and stands beside a blue
# rule.
