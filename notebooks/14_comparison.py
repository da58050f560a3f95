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
# # The risk model against the two studies' models
#
# [The risk model](12_risk_model.ipynb) is fitted without any result from the grid or
# from CCIRM. Is it as good as what their searches found?

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
bootstraps = None
nested_grid = None
search_rows = None
folds = None
candidates = None
search = None
spaces = None
max_trees = None
tabpfn_weights = None
tabpfn_members = None
tabpfn_pipelines = None

# %%
from riskbook import cross_validate_risk
from riskbook.metrics import Scores
from riskbook.model_selection import (
    DecisionRuleStrategy,
    compute_gains,
    tabulate_models,
)
from riskbook.replication import format_pair, run_nested_selection
from riskbook.reporting import (
    assess_against_comparators,
    open_chapter,
    select_adverse_findings,
)

chapter = open_chapter("14", globals(), book="compendium")
settings = chapter.settings
store = chapter.fit_store
cohort = chapter.read("cohort")
risk_model = chapter.read("risk_model")
estimators = {
    "risk_model": risk_model["stack"],
    "plain_logistic": chapter.read("plain_logistic"),
}
chapter.name(
    grid_winner="The selected pair",
    grid_winner_recalibrated="The recalibrated pair",
    grid_selection="The grid's selection",
)

# %% [markdown]
# ## On the test set
#
# For a fair comparison the procedure is fitted to the training set alone, and evaluated
# with the others on the common test set. They are compared on their risks, since their
# thresholds serve different ends.

# %% tags=["shown"]
is_test = (chapter.read("splits")["part"] == "test").to_numpy()
test_split = DecisionRuleStrategy.from_test_mask(cohort, is_test)
test_predictions = {
    name: cross_validate_risk(estimator, cohort, cv=test_split, fit_cache=store).rows
    for name, estimator in estimators.items()
}

# %%
held_out = chapter.read("held_out")
selected = held_out.get_best_candidate()
grid_predictions = held_out.get_pair_predictions(selected.pair, split="test")
recalibrated_risk = chapter.read("recalibration")(grid_predictions["risk"])

test_predictions |= {
    "grid_winner": grid_predictions,
    "grid_winner_recalibrated": grid_predictions.assign(risk=recalibrated_risk),
    "ccirm": chapter.read("ccirm")["predictions"].query("model == 'ccirm'"),
}
test_scores = Scores(test_predictions, chapter.bootstrap)

# %%
finding = assess_against_comparators(
    test_scores, subject="On the test set, the risk model"
)
chapter.say(finding, key="results.match")
chapter.state("abstract.risk_model", *select_adverse_findings([finding]))

# %%
caption = (
    "The models on the test set, with 95% intervals. The selected pair is "
    f"{format_pair(selected.pair)}."
)
chapter.table("model_comparison", tabulate_models(test_scores), caption)

# %%
caption = (
    "The risk model minus each other on the test set, with simultaneous 95% intervals."
)
chapter.table("model_differences", compute_gains(test_scores), caption)

# %% [markdown]
# ## In the nested folds
#
# A small test set can seldom tell two good models apart, and the outer folds score
# everyone. When `nested_grid` is set, the default at the `paper` budget, the grid's
# whole search and selection are also repeated within each of them.

# %%
outer_cv = DecisionRuleStrategy.from_splits(cohort, risk_model["outer_folds"])
nested_predictions = {
    name: cross_validate_risk(estimator, cohort, cv=outer_cv, fit_cache=store).rows
    for name, estimator in estimators.items()
}
if settings.nested_grid:
    nested_predictions["grid_selection"] = run_nested_selection(
        chapter.read("grid"), outer_cv.sample, outer_cv.splits, settings, store
    )
nested_bootstrap = chapter.bootstrap.adjust_for_folds(outer_cv.outer_folds)
nested_scores = Scores(nested_predictions, nested_bootstrap)

# %%
if settings.nested_grid:
    finding = assess_against_comparators(
        nested_scores, subject="In the nested folds, the risk model"
    )
    chapter.say(finding, key="results.match")
    chapter.state("abstract.risk_model", *select_adverse_findings([finding]))
    chapter.state("nested", "The grid's search was repeated in the same outer folds.")
else:
    chapter.say("The grid's selection was not nested in this run.", key="results.match")
chapter.state("limits", *store.list_reached_limits())

# %%
caption = "The models in the nested folds, with 95% intervals."
chapter.table("nested_comparison", tabulate_models(nested_scores), caption)

# %%
caption = (
    "The risk model minus each other in the nested folds, with simultaneous 95% "
    "intervals."
)
chapter.table("nested_differences", compute_gains(nested_scores), caption)

# %% [markdown]
# That completes the analysis. [The last chapter](15_claims.ipynb) evaluates the claims.
