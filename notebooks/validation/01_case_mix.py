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
# # Case mix
#
# A model can do worse in a new setting because it is wrong there, or because the
# patients are more alike. So we first compare this cohort's *case mix*, the
# distribution of its predictors, with that of the development cohort.

# %% tags=["parameters"]
out = None
threshold = None

# %%
import warnings

import numpy as np
import pandas as pd

from riskbook import load_model
from riskbook.metrics import compute_required_sizes
from riskbook.model_selection import (
    find_overlap,
    read_external_cohort,
    validate_external_cohort,
)
from riskbook.plotting import plot_participant_flow
from riskbook.reporting import ExternalCohortReport, compare_case_mix, open_chapter

chapter = open_chapter("01", globals(), book="validation")
request = chapter.read("study")
with warnings.catch_warnings(action="ignore"):  # `request.cautions` has the same ones
    model = load_model(request.model, request.name).stored

# %% [markdown]
# ## Participants
#
# The table is read by the rules of the study that made the model. The model then scores
# it, unchanged. We also count the patients whom the model has already seen.

# %% tags=["shown"]
cohort = read_external_cohort(request.data, model, request.options, request.accepted)
overlap = find_overlap(model, cohort)
result = validate_external_cohort(model, cohort, overlap, chapter.settings.threshold)

# %%
report = ExternalCohortReport(chapter, request, model, cohort, overlap, result)
chapter.keep("judged", result)
chapter.keep("model", model)
chapter.keep("cohort", cohort.drop_raw_table())
chapter.private_table("predictions", report.tabulate_predictions())

# %%
report.report_participants()
caption = "The flow of patients into the validation."
chapter.table("flow", cohort.flow_table, caption)
figure = plot_participant_flow(cohort.flow, {"Analysed": cohort.sample.outcome_states})
chapter.figure("participant_flow", figure, caption)
report.report_input_checks()

# %%
report.report_model()
chapter.state("building", *report.describe_model())
chapter.state("missing", report.describe_missing_values())
chapter.state("imbalance", report.describe_weighting())
chapter.state("split", "All the analysed patients were used for validation.")
chapter.state("no_leak", "This run fitted nothing before it scored the model.")

# %% [markdown]
# ## How they differ
#
# A standardised difference is the difference between two means, in standard
# deviations. A value is *outside the development range* if it is a level that
# development never had, or a number beyond its extremes.

# %%
case_mix = compare_case_mix(model.schema, cohort.sample.X, cohort.labels)
differences = report.describe_differences(case_mix, min_difference=0.25)
report.report_case_mix(differences)
case_mix = report.append_outcome_rows(case_mix)
chapter.table("case_mix", case_mix, *report.format_case_mix(case_mix))
chapter.state("table_one", "The predictors and the outcome are tabulated.")
chapter.state("by_split", differences)

# %% [markdown]
# ## Is the cohort large enough?
#
# Riley and colleagues ask for enough patients to give each measure a narrow interval.
# Their sizes depend on the event rate, the AUC and the spread of the risks, which we
# take from this cohort. For a time to event they also depend on the censoring, so the
# size for the calibration slope comes from simulated patients who are censored as these
# were. With delayed entry or sampling weights, each size is instead extrapolated from
# the width of this cohort's own interval.

# %%
widths = {"observed_over_expected": 0.2, "slope": 0.2, "auc": 0.1}
required = compute_required_sizes(result.rows, widths)
patient_count = result.rows["patient"].nunique()

sizes = pd.DataFrame({"width_of_interval": widths, "patients_needed": required})
sizes = sizes.reset_index(names="metric")
sizes["enough"] = np.where(sizes["patients_needed"] <= patient_count, "yes", "no")
chapter.table("sample_size", sizes, *report.format_sample_sizes(sizes))

# %%
chapter.say(*report.describe_sample_size(sizes), key="sample_size")
report.report_imprecision(sizes, min_class_size=100)

# %% [markdown]
# ## Sources of bias
#
# We look for three things: missing values that were associated with the outcome in
# development, and are much commoner or rarer here; over 10% of patients excluded;
# and patients whom the model has already seen.

# %%
has_many_missing_outcomes = cohort.missing_outcome_proportion > 0.1
has_many_unscored = cohort.unscored_proportion > 0.1
limitations = report.report_bias(has_many_missing_outcomes, has_many_unscored)
chapter.keep("has_many_blank", has_many_missing_outcomes)

# %%
chapter.headline(
    model={
        "name": request.name,
        "identity": model.identity,
        "simulated": model.description.simulated,
    },
    rows=len(cohort.sample),
    events=int(cohort.sample.y.sum()),
    warnings=limitations,
)
