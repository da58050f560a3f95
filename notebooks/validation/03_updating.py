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
# # Updating
#
# If the model is miscalibrated here, what is the simplest update that corrects it? A
# larger update fits this cohort more closely, but discards more of the development
# cohort's information.

# %% tags=["parameters"]
out = None
update = None
missing_data = None
imputations = None
seed = None
bootstraps = None

# %%
from riskbook import EquationModel
from riskbook.model_selection import (
    compute_log_hazard_trend,
    cross_validate_updates,
    make_fold_splits,
    select_simplest_update,
    update_model,
)
from riskbook.reporting import (
    HAZARDS_TEST,
    UpdateReport,
    assess_proportional_hazards,
    open_chapter,
    summarize_adverse_findings,
)

chapter = open_chapter("03", globals(), book="validation")
chapter.name(as_stored="No update")
settings = chapter.settings
request = chapter.read("study")
model = chapter.read("model")
cohort = chapter.read("cohort")
result = chapter.read("judged")
metrics = chapter.read("figures")
chapter.headline(performance=metrics.to_dict("index"))

# %% [markdown] tags=["optional"]
# ## Does its effect hold over time?
#
# A model's ranking may hold early in follow-up and fade later. We test its risks, on
# the scale of a log hazard, for such a trend. If there is one, we give the hazard ratio
# before and after the median event time.

# %%
chapter.state("results.hazards")
hazard_cautions = []
if cohort.follow_up and "cox_slope" in metrics.index:
    slope = metrics.loc["cox_slope", "estimate"]
    tests, ratios = compute_log_hazard_trend(result.rows, slope)
    finding = assess_proportional_hazards(tests, ratios, cohort.follow_up.horizon.unit)
    chapter.say(finding, key="results.hazards")
    hazard_cautions = summarize_adverse_findings([finding])
    chapter.state("cautions", *hazard_cautions)
    chapter.state("measures", HAZARDS_TEST)

# %% [markdown]
# ## Four choices
#
# A *new intercept* corrects calibration-in-the-large. Logistic *recalibration* also
# corrects the calibration slope. Neither changes discrimination. A *refit* estimates a
# new penalised regression model with the same predictors. Each is evaluated by
# cross-validation, so that no patient is scored by an update that was fitted to them.

# %% tags=["shown"]
sample = cohort.sample
splits = make_fold_splits(sample, folds=5, seed=settings.seed)
refit = EquationModel(
    keep=list(sample.X),
    prevalence=cohort.prevalence,
    missing_data=settings.missing_data,
    imputations=settings.imputations,
    random_state=settings.seed,
)
updates = cross_validate_updates(result.rows, sample, refit, splits, chapter.fit_store)

# %% [markdown]
# We recommend the simplest that is *enough*: its cross-validated deviance is within 6
# of the best, or within 0.2% of it. In simulations, a model that is right is then
# recommended an update in under 5% of validations. An update is called *worth
# adopting* only if the interval of its change in log loss also excludes 0.

# %% tags=["shown"]
chapter.source(select_simplest_update)
recommended = select_simplest_update(updates.log_loss, updates.effective_size)

# %% [markdown]
# The `update` setting overrides that choice. No update is made if many outcomes are
# missing, and only a refit can help if the calibration slope is not positive.

# %%
UPDATE_BY_SETTING = {
    "none": "as_stored",
    "intercept": "new_intercept",
    "recalibration": "recalibrated",
    "refit": "refitted",
}
selected = UPDATE_BY_SETTING.get(settings.update, recommended)

obstacle = None
if chapter.read("has_many_blank"):
    obstacle = "missing_outcomes"
elif selected != "refitted" and updates.recalibration.slope <= 0:
    obstacle = "non_positive_slope"

# %%
report = UpdateReport(chapter, result, updates, recommended, selected, obstacle)
chapter.state("updating_results", *report.report_recommendation())
caption = "Each update under cross-validation, with 95% intervals."
chapter.table("recalibration", report.tabulate_updates(), caption)

# %%
method = (
    "The original model was compared with three updates (a new intercept, "
    f"recalibration and a penalised refit) by {len(splits)}-fold cross-validation."
)
chapter.state("abstract.methods", "It was applied unchanged.", method)
chapter.state(
    "updating",
    method,
    "We recommend the simplest whose deviance was within 6, or within 0.2%, of the "
    "best.",
)
chapter.state("nested", "Every update was fitted afresh in each fold.")
chapter.state("by_hand", "The choice among the four was not itself cross-validated.")

# %% [markdown] tags=["optional"]
# ## The model to use here
#
# The chosen update is fitted to the whole cohort. An updated model is a new one, and
# needs its own validation in time.

# %%
cautions = chapter.read("stated")["cautions"]
equation = None
if not obstacle:
    updated = update_model(model, cohort, updates, selected, settings.seed)
    lasting = [*request.cautions, *hazard_cautions]  # no update corrects these
    updated = report.attach_validation(updated, lasting, cautions)
    equation = updated.description.equation
    chapter.store_model(updated)
    report.report_location(updated)

# %%
if equation:
    chapter.share("equation.yaml", equation.as_text())
    chapter.share("calculator.html", report.render_calculator(equation))
chapter.table("equation", *report.tabulate_equation(equation))
chapter.state("specification", report.describe_specification(equation))
chapter.state("output")  # the checklists link to the section that names this key

# %% [markdown] tags=["optional"]
# ## Limitations

# %%
chapter.say(*cautions, key="discussion.limits")
