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
# # Developing and validating a risk model
#
# The *grid* of pipelines and models in chapters 3 to 8 asks which methods help. A
# researcher also needs one model, a valid estimate of its performance, and a way to use
# it on the next patient. This chapter develops that model, internally validates the
# whole procedure, and stores it.

# %% tags=["parameters"]
study = None
out = None
budget = None
threshold = None
alpha = None
seed = None
max_trees = None
missing_data = None
imputations = None
nested_folds = None
instability_refits = None
search_rows = None
bootstraps = None

# %%
from dataclasses import replace

from sklearn.base import BaseEstimator, clone

from riskbook import RiskModel, ValidationResult, cross_validate_risk
from riskbook.metrics import Scores, compute_decision_curves
from riskbook.model_selection import (
    CachedEstimator,
    DecisionRuleStrategy,
    ExistingModels,
)
from riskbook.models import (
    STACK,
    StoredModel,
    create_plain_logistic,
    draw_search_mask,
    get_stack_fold_count,
    summarize_odds_ratios,
)
from riskbook.replication import RiskModelReport
from riskbook.reporting import (
    assess_against_null_model,
    assess_calibration,
    assess_coverage,
    assess_existing_scores,
    assess_instability,
    assess_learning_curve,
    assess_net_benefit,
    assess_simple_model,
    assess_subgroups,
    assess_threshold,
    open_chapter,
    select_adverse_findings,
    summarize_adverse_findings,
)

chapter = open_chapter("12", globals(), book="compendium")
settings = chapter.settings
study_file = chapter.read("study")
cohort = chapter.read("cohort")
is_test = (chapter.read("splits")["part"] == "test").to_numpy()

# %% [markdown]
# ## The procedure
#
# The model is a *stacked ensemble*: it combines the predictions of simple models, its
# *base learners*. Their hyperparameters are given in the code, so the run tunes
# nothing. Each base learner is fitted in each of several folds, and a patient's log
# odds are a weighted sum of the base learners', averaged over the folds. The weights
# are those with the lowest out-of-fold log loss, a proper scoring rule, which rewards
# calibrated risks as F1 does not. *Shrinkage* pulls the weights toward equality, to
# limit overfitting.
#
# The procedure deletes no patient and adds no synthetic one. The out-of-fold risks also
# give the conformal cut-offs of [chapter 9](09_conformal.ipynb) and the threshold,
# which has the best F1 unless the study sets a clinical one.

# %% tags=["shown"]
stack = RiskModel(
    members=STACK,
    folds=get_stack_fold_count(len(cohort.outcome)),
    max_trees=settings.max_trees,
    missing_data=settings.missing_data,
    imputations=settings.imputations,
    random_state=settings.seed,
    n_jobs=1,
)
rule_options = {"alpha": settings.alpha, "threshold": settings.threshold}

# %%
report = RiskModelReport(chapter, cohort, stack)
report.report_procedure()
chapter.state("gaps_scored", "Every analysed observation was scored, complete or not.")
# The checklists link to the section that names a key.
chapter.state("building")
chapter.state("encoding")

# %% [markdown]
# ## Nested or held-out validation
#
# *Internal validation* estimates performance in the population that the cohort came
# from. We use nested cross-validation, which divides the whole cohort into outer folds.
# For each, the entire procedure starts afresh on the other patients, inner folds,
# weights and threshold included, and then scores that fold. So every patient gets a
# risk from a model that was not fitted to them. Those models had fewer patients than
# the final one, which tends to make the estimates cautious. They also reuse the same
# patients, so their errors move together, and every nested interval is widened by
# Nadeau and Bengio's (2003) correction.
#
# If the study holds out a site or a period, the procedure is also fitted to the
# training set alone. The held-out patients then validate the model throughout this
# chapter, because the outer folds mix them with the rest and cannot show its
# transportability.


# %%
def validate_estimator(
    estimator: BaseEstimator, strategy: DecisionRuleStrategy
) -> ValidationResult:
    """Refit and score `estimator` in each split, with this run's bootstrap settings."""
    result = cross_validate_risk(
        estimator, cohort, cv=strategy, fit_cache=chapter.fit_store
    )
    return replace(result, resamples=settings.bootstraps, seed=settings.seed)


# %% tags=["shown"]
outer_cv = DecisionRuleStrategy.from_folds(
    cohort, folds=settings.nested_folds, seed=settings.seed, **rule_options
)
nested = validate_estimator(stack, outer_cv)
nested_metrics = nested.compute_metrics()

# %%
strategy, result, metrics = outer_cv, nested, nested_metrics
if chapter.terms.held_out:
    strategy = DecisionRuleStrategy.from_test_mask(cohort, is_test, **rule_options)
    result = validate_estimator(stack, strategy)
    metrics = result.compute_metrics()

# %% [markdown]
# The first question is whether the model is of any use. Its comparator for that, the
# *null model*, gives everyone the event rate of the training data. A second comparator,
# the *plain logistic model*, has one linear term for each predictor, with missing
# values imputed by the median or mode, and a prior just strong enough to keep its
# coefficients finite.

# %% tags=["shown"]
plain_logistic = create_plain_logistic(prior_sd=2.5)
baseline = validate_estimator(plain_logistic, strategy)
predictions = {"risk_model": result.rows, "plain_logistic": baseline.rows}
scores = Scores({**predictions, "rate_alone": result.null_rows}, result.bootstrap)

# %%
null_comparison = assess_against_null_model(scores)
threshold_finding = assess_threshold(result.rows, subject="Its threshold")
report.report_performance(result, metrics, null_comparison, threshold_finding)

# %%
chapter.table("risk_model_performance", *report.build_performance_table(metrics))
if chapter.terms.held_out:
    chapter.table("risk_model_nested", *report.build_nested_table(nested_metrics))

# %%
report.report_validation_methods(nested, is_test)
chapter.state(
    "not_apparent",
    "The quoted estimates come from patients whom the scoring model was not fitted to.",
)
chapter.state(
    "by_hand",
    "Choices made before the run, such as the list of predictors, could not be "
    "repeated.",
)
# The checklists link to the section that names a key.
chapter.state("nested")
chapter.state("test_size")
chapter.state("clusters")
chapter.state("measures")
chapter.state("performance")

# %% [markdown]
# The calibration intercept and slope describe a straight line. Risks that run low in
# one range and high in another can leave both looking ideal, so we also fit a smooth
# curve, and test it as a whole. Outer folds support less than new patients do: their
# intercept is near 0 by construction, and unless the signal is clearly strong, their
# slope says little of the final model's.

# %%
calibration = assess_calibration(
    result.rows,
    subject="The risk model",
    outer_folds=result.outer_folds,
    auc_low=metrics.loc["auc", "low"],
)
chapter.say(calibration, key="results.risk_model")

# %%
caption = report.format_caption(
    "calibration with a pointwise 95% band, and the risks by outcome with the median "
    "threshold."
)
chapter.figure("risk_model_calibration", result.plot_calibration(), caption)

# %% [markdown]
# Unlike CCIRM's, this model's sets carry no guarantee. Their cut-offs come from one
# fold's base learners at a time, while a new patient is scored by all the folds', so
# coverage is approximate and must be measured.

# %%
coverage = assess_coverage(metrics, alpha=settings.alpha)
chapter.say(coverage, key="results.risk_model")

# %% [markdown]
# ## Would acting on it help?
#
# Whoever acts at a risk of 20% accepts four false positives for each true positive.
# *Net benefit* weighs the two at that rate. A model is useful only at thresholds where
# it beats the two policies that need no model: treat everyone, and treat no one.

# %%
curves = compute_decision_curves(predictions, result.bootstrap)
net_benefit = assess_net_benefit(curves)
report.show_net_benefit_source()
chapter.say(net_benefit, key="results.net_benefit")
chapter.state("benefit", "Decision curves give the net benefit.")

# %%
chapter.figure("decision_curve", *report.build_net_benefit_figure(curves))
chapter.table("net_benefit", *report.build_net_benefit_table(curves))

# %% [markdown]
# ## Does it work for everyone?
#
# A model that is right on average can be wrong for a group, and the sets aim at
# coverage within each outcome, not within each subgroup. The sentence allows for the
# number of subgroups and measures. The table's intervals do not, so expect one in
# twenty to mislead.

# %%
by_subgroup = result.compute_subgroup_metrics()
fairness = assess_subgroups(
    by_subgroup, alpha=settings.alpha, overall_auc=metrics.loc["auc", "estimate"]
)
chapter.say(fairness, key="results.subgroups")
chapter.state("subgroups", report.describe_subgroups(result))
chapter.table("subgroups", *report.build_subgroup_table(by_subgroup))

# %% [markdown] tags=["optional"]
# ## Against existing scores
#
# An existing score is compared with the risk model in the validation patients above,
# wherever the score is recorded. The run cannot tell where a score came from. If it was
# developed on any of these patients, its AUC here is optimistic.

# %%
auc_table = ExistingModels(result, cohort, study_file).compare_auc(strategy.splits)
score_findings = assess_existing_scores(auc_table)
chapter.say(*score_findings, key="results.comparisons")

# %%
caption = report.format_caption(
    "AUC against each existing score, where that score is recorded, with 95% intervals."
)
chapter.table("existing_scores", auc_table, caption)

# %% [markdown]
# ## Is the simple model enough?
#
# A small random test set can seldom tell two good models apart, so the verdict uses the
# validation patients above. The two are ranked only if one beats the null model. The
# plain model is *enough* if the intervals rule out a gain from the stacked ensemble of
# 0.02 in AUC and of 0.01 in log loss.

# %%
baseline_comparison = assess_simple_model(scores)
chapter.say(baseline_comparison, key="results.comparisons")

# %% [markdown]
# ## The plain model in print
#
# Here is the plain model as it was fitted to the training set. The risk is $1 / (1 +
# e^{-\text{log odds}})$, and a term that names a level is 1 for that level and
# otherwise 0. Its odds ratios describe a prediction, not a cause.

# %%
sample = outer_cv.sample
training = sample[~is_test]
plain_model = clone(plain_logistic).fit(training.X, training.y)
odds_ratios = summarize_odds_ratios(plain_model, training, cohort)

# %%
report.report_equation(odds_ratios)
chapter.table("plain_logistic", *report.build_odds_ratio_table(odds_ratios))

# %% [markdown]
# ## Would other patients have given another model?
#
# A good AUC does not mean that one patient's risk is settled. We draw the cohort again
# with replacement, repeat the whole procedure, and see how far each patient's risk
# moves.

# %% tags=["shown"]
procedure = CachedEstimator(stack, chapter.fit_store, **rule_options)
is_sampled = draw_search_mask(sample, rows=settings.search_rows, seed=settings.seed)
subsample = sample[is_sampled]
original = procedure.predict_in_sample(subsample)
refits = procedure.predict_bootstrap_refits(
    subsample, n=settings.instability_refits, seed=settings.seed
)

# %%
report.report_instability(assess_instability(original, refits), refits)
chapter.figure("instability", *report.build_instability_figure(original, refits))

# %% [markdown]
# If performance is still climbing at the full size, more patients would help more than
# another method.

# %%
is_large = not is_sampled.all()
curve_splits = outer_cv.splits[:1] if is_large else outer_cv.splits
by_size = procedure.compute_learning_curve(sample, curve_splits, seed=settings.seed)
learning_curve = Scores(by_size, nested.bootstrap)

# %%
chapter.say(
    assess_learning_curve(learning_curve),
    "Only the first outer fold was used." if is_large else "",
    key="results.stability",
)
chapter.figure("learning_curve", *report.build_learning_curve_figure(learning_curve))

# %% [markdown]
# ## The stored model
#
# Last, the procedure is fitted to everyone and stored, for `riskbook predict` and
# `riskbook validate`. No patient is left to test it on, and its apparent performance
# would be optimistic. The estimates at the top of this chapter are the ones to quote.

# %%
final_model = procedure.fit(sample)
rule = procedure.fit_decision_rule(final_model.out_of_fold_)
stored = StoredModel.from_cohort(
    "risk_model",
    final_model,
    sample,
    rule=rule,
    study=study_file,
    cohort=cohort,
    performance=metrics,
    judged_by=report.describe_validation(),
)
chapter.store_model(stored)

# %%
report.report_stored_model(stored)
chapter.state(
    "computing", "Risks come from the fitted base learners, as for new patients."
)
chapter.state(
    "poor_input",
    "Unreadable values are rejected.",
    "Missing values, new levels and values beyond the training range are flagged.",
)
# The checklists link to the section that names a key.
chapter.state("output")
chapter.state("specification")

# %%
chapter.table("risk_model_members", *report.build_learner_table(final_model))

# %%
patient_risks = report.tabulate_patient_risks(stored, nested)
chapter.private_table("risk_model", patient_risks, ids=cohort.ids)
chapter.keep("risk_model", {"stack": stack, "outer_folds": outer_cv.splits})
chapter.keep("plain_logistic", plain_logistic)

# %%
summary = {"identity": stored.identity, "threshold": rule.threshold}
summary["nested"] = nested_metrics.to_dict("index")
if chapter.terms.held_out:
    summary["held_out"] = metrics.to_dict("index")
chapter.headline(risk_model=summary)

# %%
main_findings = [null_comparison, calibration, baseline_comparison]
other_findings = [threshold_finding, coverage, net_benefit, fairness]
adverse = select_adverse_findings([*main_findings, *other_findings])
chapter.state("performance", *adverse)
findings = [null_comparison, calibration.brief, baseline_comparison, *score_findings]
findings += summarize_adverse_findings(other_findings)
overview = report.describe_overview(metrics, nested.outer_folds)
chapter.state("abstract.risk_model", *overview, *findings)
if not baseline_comparison.is_adverse:
    chapter.state("abstract.optional", baseline_comparison)
if chapter.terms.held_out:
    chapter.state("abstract.risk_model", report.describe_nested_auc(nested_metrics))

# %% [markdown]
# All of this comes from one cohort. Before the model is used anywhere else, it needs
# external validation there. [The next chapter](13_reporting.ipynb) prepares the account
# that a journal will ask for, and [chapter 14](14_comparison.ipynb) sets this model
# against the two studies'.
