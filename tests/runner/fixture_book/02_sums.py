# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The sums

# %% tags=["parameters"]
study = None
out = None
budget = None
alpha = None
tabpfn_weights = None

# %%
import pandas as pd
from fixture_tasks import Numbers, compute_scaled_sum, inspect_kernel

from riskbook.compute.tasks import Task
from riskbook.reporting.opening import open_chapter

chapter = open_chapter("02", globals())
data = Numbers(chapter.read("values"))

# %% [markdown]
# ## Scaled sums

# %%
sums = chapter.fit_store.run([Task(compute_scaled_sum, data, (factor,)) for factor in range(40)])
chapter.table("sums", pd.DataFrame({"sum": sums}), "Each scaled sum.")
chapter.source(compute_scaled_sum)
chapter.say(f"The target of {1 - chapter.settings.alpha:.0%} applied to {len(data.values)} rows.", key="results.sums")
chapter.headline(alpha=chapter.settings.alpha)
chapter.keep("sums", sums)
chapter.keep("kernel_02", inspect_kernel(globals()))
