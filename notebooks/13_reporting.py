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
# # Reporting
#
# A journal will ask what was done, to whom, and where each part is reported. The run
# can answer much of that itself. The rest only the authors know: it is marked here
# until they give it under `reporting` in the study file.

# %% tags=["parameters"]
study = None
out = None
budget = None

# %%
from riskbook.reporting import (
    describe_software,
    fill_checklist,
    find_cited_references,
    open_chapter,
)

chapter = open_chapter("13", globals(), book="compendium")
book = chapter.read("book")
answers = chapter.read("study").reporting

# %% [markdown]
# ## Methods
#
# Each chapter has stated what it did, from the steps and settings that really ran.
# These paragraphs collect those statements, and they go into the manuscript.

# %%
packages = ["riskbook", "scikit-learn", "statsmodels", "lightgbm", "catboost"]
chapter.state(
    "software",
    describe_software(packages),
    "The report is laid out by the items of TRIPOD+AI (Collins et al., 2024).",
)
chapter.state(
    "abstract_form",
    "A structured abstract is computed. Check it against your journal's form.",
)
stated = chapter.read("stated")

# %%
for heading, keys in book.outline.manuscript.methods.items():
    paragraph = stated.merge_answers(keys, answers)
    chapter.say(*paragraph, lead=heading, key="methods")

# %% [markdown]
# ## TRIPOD+AI
#
# TRIPOD+AI (Collins et al., BMJ 2024;385:e078378) lists what the report of a prediction
# model should contain. The numbers are theirs and the wording is ours, so submit their
# own form, with this table as your guide to it.

# %%
tripod = fill_checklist("TRIPOD+AI", stated, answers, book.key_locations)
incomplete = list(tripod.loc[~tripod["is_complete"], "item"])
chapter.headline(left_to_the_author=incomplete)
chapter.say(
    f"Of the {len(tripod)} items, {tripod['is_complete'].sum()} are filled or do not "
    f"apply, and {len(incomplete)} wait for the author."
)

# %%
chapter.table(
    "tripod_ai",
    tripod.drop(columns=["link", "is_complete"]),
    "The TRIPOD+AI checklist.",
    layout="tripod",
    links=tripod["link"],
)

# %% [markdown]
# ## Evidence for PROBAST+AI
#
# PROBAST+AI (Moons et al., BMJ 2025, doi:10.1136/bmj-2024-082505) asks how well a model
# was developed, and how likely its evaluation is to be biased. Here is the evidence for
# its analysis domain. We give no rating: that is for an independent assessor, who must
# also weigh the participants, the predictors and the outcome, of which a table says
# little.

# %%
probast = fill_checklist("PROBAST+AI", stated, answers, book.key_locations)
chapter.table(
    "probast_ai",
    probast[["item", "topic", "report", "where"]],
    "Evidence for the analysis domain of PROBAST+AI.",
    layout="probast",
    links=probast["link"],
)

# %% [markdown]
# ## References

# %%
text = stated.join_sentences(*stated)
for reference in find_cited_references(text, book.outline.manuscript.references):
    chapter.say(reference, key="references", kind="reference")
