# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The claims

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
folds = None

# %%
import numpy as np
import pandas as pd
from fixture_tasks import inspect_kernel

from riskbook.reporting.opening import open_chapter

chapter = open_chapter("03", globals())
chapter.read("settings")
sums = chapter.read("sums")

# %%
# The two tables that a synthesis pools.
claim = {"name": "custom_best", "source": "A study", "claim": "Custom wins", "test": "F1", "verdict": "holds"}
chapter.table("claims", pd.DataFrame([claim]), "The claim.")
margins = {"target": 0, "above": 0, "below": np.inf, "converse": False, "overlap": 0.2}
contrast = {"contrast": "Custom minus Simple", "estimate": sums[1] / 100, "error": 0.01, **margins}
chapter.table("claim_custom_best", pd.DataFrame([contrast]), "Its contrast.")
chapter.keep("kernel_03", inspect_kernel(globals()))
