# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The data

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None

# %%
import warnings

import pandas as pd
from fixture_tasks import inspect_kernel
from matplotlib import pyplot

from riskbook.reporting.opening import open_chapter

chapter = open_chapter("01", globals())
table = pd.read_csv(chapter.read("study").data)
chapter.keep("values", table["c"].to_numpy())
chapter.headline(rows=len(table), events=table["y"].sum())
chapter.table("counts", pd.DataFrame({"rows": [len(table)]}), "The row count.")
chapter.say(f"There were {len(table)} rows.", lead="Results", key="abstract")
chapter.say("The values were summed.", lead="Analysis", key="methods")
chapter.state("analysis", "The values were summed.")

# %%
# Global state that the next chapter must not inherit.
leftover = True
chapter.name(leftover="Leftover")
warnings.filterwarnings("ignore", "leftover")
pyplot.rcParams["hatch.linewidth"] = 7
pyplot.figure()
chapter.keep("kernel_01", inspect_kernel(globals()))
