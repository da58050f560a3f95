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
# # Using the model
#
# The regression model is published as text, with no patient-level data in it:
# `model/equation.yaml` for software, and `model/calculator.html` for a browser or a
# phone. This chapter prints the same model, for anyone who has only the paper.

# %% tags=["parameters"]
study = None
out = None
budget = None
primary = None
threshold = None
seed = None
bootstraps = None

# %%
from dataclasses import replace

import pandas as pd

from riskbook import cross_validate_risk, fit_model
from riskbook.metrics import Scores
from riskbook.model_selection import compute_gains, predict_with_each_absent
from riskbook.models import PointsCard
from riskbook.reporting import (
    EquationReport,
    open_chapter,
    render_calculator,
    report_absent_predictors,
    summarize_adverse_findings,
)

chapter = open_chapter("05", globals(), book="model")
chapter.name(precision="PPV", npv="NPV")
settings = chapter.settings
fit_cache = chapter.fit_store
model = chapter.read("fitted")
# The study file may have moved since the model was saved.
cohort = replace(model.cohort, study=chapter.read("study"))
strategy = chapter.read("scheme")
estimators = chapter.read("estimators")
primary_metrics = chapter.read("figures")
resampling = {"resamples": settings.bootstraps, "seed": settings.seed}

# %% [markdown]
# ## What limits its use

# %%
report = EquationReport(chapter, cohort, model.estimator, strategy)
validation_limit = report.describe_validation_limit()
chapter.state("cautions", validation_limit)
cautions = chapter.read("stated")["cautions"]

usefulness = chapter.read("usefulness")
if strategy.kind == "nested" and not usefulness.is_adverse:
    chapter.say("It needs external validation before clinical use.", key="conclusion")
chapter.say(*summarize_adverse_findings([usefulness]))  # the conclusion reports it
chapter.say(*cautions, key="discussion.limits")
secondary_limits = [
    validation_limit,
    "It is not the paper's primary model, whose limits may apply too.",
]

# %% [markdown]
# ## The regression model
#
# The *linear predictor* is the intercept plus each coefficient times its term, and the
# table's caption turns it into a risk. The key gives each predictor's unit or codes.
#
# The formulas after them are the same model for software, with each term centred on its
# mean. Each `m` is 1 if a predictor is missing, and each `x` is a value after
# *winsorising*, which limits it to a range. Each `f` is that predictor's term, and `lp`
# is the linear predictor. `logistic(lp)` is $1 / (1 + e^{-lp})$.

# %%
if settings.primary == "equation":
    result = replace(chapter.read("judged"), **resampling)
    metrics, limits = primary_metrics, cautions[::-1]
else:
    result = cross_validate_risk(
        estimators["equation"], cohort, cv=strategy, fit_cache=fit_cache
    )
    result = replace(result, **resampling)
    metrics, limits = result.compute_metrics(), secondary_limits

# %%
equation = report.export_equation(model.estimator.equation_, result, metrics, limits)
chapter.share("equation.yaml", equation.as_text())
chapter.share("calculator.html", render_calculator(equation))
chapter.table("coefficients", *report.build_coefficient_table(equation))

# %%
caption = "Key to the units and codes of the model's predictors."
chapter.table("coding", report.tabulate_coding(equation), caption)

# %%
caption = report.describe_formulas(equation)
chapter.table("equation", report.tabulate_formulas(equation), caption)

# %% [markdown] tags=["optional"]
# ## If a predictor is missing
#
# Its term is imputed from the patient's other terms. Each `g` is a first estimate, and
# each `h` the final one; `u` is their sum, and `v` its variance. The risk is averaged
# over that variance, and its interval widens. To see what an absent predictor costs,
# the validation is repeated with it withheld from every patient who is scored.

# %%
caption = (
    "Imputation formulas for missing terms, evaluated after the last f and before lp."
)
chapter.table("imputation", report.tabulate_imputation(), caption)

# %%
changes = pd.DataFrame()
if len(names := model.estimator.predictors_) > 1:
    absent = predict_with_each_absent(
        estimators["equation"], strategy, names, fit_cache
    )
    labelled = {cohort.get_prose_label(name): rows for name, rows in absent.items()}
    costs = compute_gains(Scores({"": result.rows, **labelled}, result.bootstrap))
    costs = costs.rename(columns={"model": "predictor"})
    changes = report_absent_predictors(chapter, costs)

# %%
caption = (
    "Change in performance when each predictor is absent: that with it always missing, "
    "minus that with it as recorded, with simultaneous 95% confidence intervals."
)
chapter.table("absent_predictors", changes, caption)

# %% [markdown]
# ## A worked example
#
# This patient is hypothetical, from the predictors' quartiles and levels.
# Their values can be typed into the calculator, to check it or any other copy of the
# model.

# %%
example, formatted_example = report.report_worked_example(equation)
caption = (
    "A worked example for a hypothetical patient. Each predictor's result is centred "
    "on its mean, as in the formulas."
)
chapter.table("worked_example", example, caption, shown=formatted_example)

# %% [markdown]
# ## The nomogram
#
# Read each predictor's points from the top scale and add them. The total's risk lies
# beneath it. Where a curve turns back, the values on its way down are written below the
# line. An interaction adds the points of the one line that applies to the patient.

# %%
report.report_omitted_nomogram()
footnote = report.describe_derived_inputs(equation)
caption = f"A nomogram for the risk of {report.outcome_name}.{footnote}"
chapter.figure("nomogram", model.plot_nomogram(), caption)

# %% [markdown] tags=["optional"]
# ## A points score
#
# For the bedside, each continuous predictor is categorised, and each term is rounded to
# whole points. That loses information, so the score is validated as a model of its own,
# with the categorising and rounding repeated in every fit.

# %%
chapter.state("results.points")
card = None
points = risks = card_metrics = pd.DataFrame()  # an empty table is not shown
if model.estimator.max_predictors:
    card_estimator = PointsCard(estimators["equation"])
    card = fit_model(card_estimator, cohort, fit_cache=fit_cache).estimator
    points, risks = card.tabulate_points(cohort), card.tabulate_risks()

    card_result = cross_validate_risk(
        card_estimator, cohort, cv=strategy, fit_cache=fit_cache
    )
    card_result = replace(card_result, **resampling)
    card_metrics = card_result.compute_metrics()
    report.report_points_card(card, card_result, card_metrics, equation_result=result)

    card_equation = report.export_equation(
        card.equation_, card_result, card_metrics, secondary_limits
    )
    chapter.share("points.yaml", card_equation.as_text())

# %%
caption = f"The points score. Add one line for each predictor.{footnote}"
chapter.table("points_card", points, caption)
caption = "The risk for each total of points."
chapter.table("points_risks", risks, caption, shown=report.format_risk_table(risks))
chapter.table("points_observed", *report.build_score_table(card))
caption = "The points score's own validated performance, with 95% intervals."
chapter.table("points_performance", card_metrics.reset_index(), caption)

# %% [markdown]
# ## Scoring other patients
#
# `riskbook predict` gives each new patient a risk, and `riskbook validate` writes
# a paper on another cohort. Either takes this run's folder, or the equation file alone.

# %%
if settings.primary == "equation":
    final_model = equation
else:
    final_model = fit_model(estimators["stack"], cohort, fit_cache=fit_cache).estimator
stored = report.store_model(final_model, primary_metrics)
chapter.headline(
    model={
        "primary": settings.primary,
        "predictors": list(stored.schema.predictors),
        "judged_by": strategy.kind,
        "performance": primary_metrics.to_dict("index"),
    }
)

# %%
chapter.say(report.describe_output(), key="output")
report.report_availability()
