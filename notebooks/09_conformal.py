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
# # CCIRM: conformal prediction sets
#
# The second study, of lymph node metastasis, asks more of a model than a label. CCIRM
# chooses a model, calibrates its risks, and gives each patient a *set* of the outcomes
# that cannot be ruled out. A set with one outcome is a classification; a set with both
# says that the model cannot tell. The *coverage* guarantee, for patients drawn like the
# calibration set, is that among those with either outcome the set holds the true one at
# least $1 - \alpha$ of the time.
#
# 1. On the fitting set, search several model families by AUC, and freeze the best.
# 2. On the calibration set, fit a sigmoid or an isotonic curve to its risks.
# 3. On the calibration set, find for each outcome how surprising its cases can be.
# 4. For a new patient, report the calibrated risk, and every outcome that would not be
#    more surprising than that.

# %% tags=["parameters"]
study = None
out = None
budget = None
alpha = None
seed = None
folds = None
candidates = None
search = None
search_rows = None
spaces = None
max_trees = None
repeated_splits = None
bootstraps = None

# %%
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from riskbook.metrics import Scores
from riskbook.model_selection import compute_differences
from riskbook.models import ColumnKindTransformer, OneHot, Sample, assign_partitions
from riskbook.replication import CCIRMReport, refit_best_candidates, search_base_models
from riskbook.reporting import assess_coverage, assess_threshold, open_chapter

chapter = open_chapter("09", globals(), book="compendium")
settings = chapter.settings
bootstrap = chapter.bootstrap
store = chapter.fit_store
cohort = chapter.read("cohort")
partition = chapter.read("splits")["part"]

sample = Sample.from_cohort(cohort)
fitting = sample[partition == "fitting"].drop_unused_levels()
calibration = sample[partition == "calibration"]
test = sample[partition == "test"]

# %% [markdown]
# ## Choosing the base model
#
# Missing values are imputed with the median, or the mode for codes, and only the linear
# and kernel models get z-scores.

# %% tags=["shown"]
median_or_mode = ColumnKindTransformer(
    numbers=SimpleImputer(strategy="median"),
    codes=SimpleImputer(strategy="most_frequent"),
)
impute = ("fill", median_or_mode)
scale = ("scale", ColumnKindTransformer(numbers=StandardScaler()))
one_hot = ("one_hot", OneHot())
pipelines = {
    "median": Pipeline([impute, one_hot]),
    "median_norm": Pipeline([impute, scale, one_hot]),
}
pairs = [
    ("median_norm", "logistic"),
    ("median_norm", "svm"),
    ("median", "random_forest"),
    ("median", "extra_trees"),
    ("median", "hist_gradient_boosting"),
]
base_model = search_base_models(fitting, pipelines, pairs, settings, store)

# %%
chapter.name(median="Median", median_norm="Median + z")
report = CCIRMReport(chapter, chapter.terms, base_model)
report.show_search()
caption = "Each family's best candidate, and the out-of-fold AUC that selected it."
chapter.table("ccirm_search", report.tabulate_search(), caption)

# %% [markdown]
# ## Calibrating it
#
# A *sigmoid* is the logistic recalibration of [chapter
# 7](07_threshold_and_calibration.ipynb). An *isotonic* curve is a step function that
# may take any shape as long as it rises.
#
# The study states that it chose between the two calibrators by their log loss on the
# calibration set, to which both had just been fitted. No rising curve has a better
# apparent fit than the isotonic one, so that comparison almost always selects it, and
# it may tell patients that their risk is exactly 0 or 1. We choose by cross-validation
# within that set, and never report certainty.

# %%
report.show_calibrator_source()

# %%
ours = base_model.fit_calibrator(calibration)
published = base_model.fit_calibrator(calibration, as_published=True)

THRESHOLD = 0.5
test_scores = base_model.score_sample(test)
test_rows = test.to_predictions_frame().assign(threshold=THRESHOLD)
calibrated = {
    "ours": test_rows.assign(risk=ours.calibrate_risk(test_scores.risk)),
    "published": test_rows.assign(risk=published.calibrate_risk(test_scores.risk)),
    "uncalibrated": test_rows.assign(risk=test_scores.risk),
}

# %%
losses = Scores(calibrated, bootstrap, by="recipe").summarize(["log_loss", "brier"])
losses.insert(1, "calibrator", [ours.method, published.method, "none"])
losses["certain_risks"] = [
    rows["risk"].isin([0, 1]).sum() for rows in calibrated.values()
]
chapter.name(
    published="The CCIRM study's recipe", certain_risks="Risks of exactly 0 or 1"
)
caption = "The calibrator as we choose it and as published, on the test set."
chapter.table("ccirm_calibration", losses.drop(columns=["n", "events"]), caption)

# %%
chapter.figure(
    "ccirm_reliability",
    report.plot_reliability_curves({"": calibrated}),
    "CCIRM's held-out calibration, in groups of equal size, with 95% intervals.",
)

# %% [markdown]
# ## Prediction sets
#
# How surprising an outcome is, its *nonconformity score*, is one minus the probability
# that the model gave it. If a class has $n$ calibration cases, a new case from the same
# population is equally likely to fall at any rank among them. So the score at rank
# $\lceil (n+1)(1-\alpha) \rceil$ is passed with probability at most $\alpha$, whatever
# the model. Doing this for each class apart is what *Mondrian* means.

# %%
report.show_conformal_source()

# %% [markdown]
# The argument needs scores from a model that has not seen the calibration set, so ours
# are the frozen base model's. Patients with several observations contribute one, drawn
# at random, both here and when coverage is measured. *The CCIRM study's recipe* takes
# scores from the calibrator that was fitted to that same set, as the authors state, and
# uses a plain quantile, which is our reading of their "empirical quantile". They give
# no value for $\alpha$; it is our setting.

# %% tags=["shown"]
test_patients = test_scores.sample_one_row_per_patient()
our_sets = ours.predict_set_names(test_patients.risk, settings.alpha)
coverage = {
    "ours": ours.compute_coverage(test_patients, settings.alpha, bootstrap),
    "published": published.compute_coverage(test_patients, settings.alpha, bootstrap),
}

# %%
set_counts = pd.crosstab(our_sets, test_patients.outcome).reindex(
    index=["event", "non-event", "uncertain", "empty"], columns=[1, 0], fill_value=0
)
chapter.state("results.sets")
report.show_coverage(coverage["ours"], set_counts, row_count=len(test))

# %%
distributions = ours.compute_coverage_distributions(test_patients, settings.alpha)
report.show_expected_coverage(ours, distributions)

# %%
caption = f"Sets on the test set at alpha = {settings.alpha:g}, with 95% intervals."
chapter.table("conformal", report.tabulate_recipes(coverage), caption)

# %%
chapter.table(
    "conformal_sets",
    set_counts.set_axis(["Events", "Non-events"], axis=1).reset_index(names="Set"),
    "Our sets, by the true outcome.",
)

# %%
row_predictions = calibrated["ours"][["row", "outcome", "risk"]].assign(
    prediction_set=ours.predict_set_names(test_scores.risk, settings.alpha)
)
chapter.private_table("ccirm", row_predictions, ids=cohort.ids)

# %% [markdown]
# ## Against ordinary classifiers
#
# The comparators' hyperparameters are ours, and the run does not tune them. They need
# no calibration set, so they are fitted on the whole training set. Every model, CCIRM
# included, classifies a risk of one half or more as positive.

# %% tags=["shown"]
forest = {
    "n_estimators": 300,
    "max_depth": None,
    "min_samples_split": 2,
    "max_features": "sqrt",
}
booster = {"n_estimators": 300, "learning_rate": 0.05}
hyperparameters = {
    ("median_norm", "svm"): {"C": 1.0, "gamma": "scale"},
    ("median", "random_forest"): forest,
    ("median", "extra_trees"): forest,
    ("median", "catboost"): {**booster, "depth": 6},
    ("median", "xgboost"): {**booster, "max_depth": 4},
    ("median", "decision_tree"): {"max_depth": 5},
}

# %%
comparators = refit_best_candidates(
    base_model.configure_comparators(hyperparameters, THRESHOLD),
    training=sample[partition != "test"].drop_unused_levels(),
    scored=test,
    seed=settings.seed,
    store=store,
)
ccirm = calibrated["ours"].assign(model="ccirm")
predictions = pd.concat([ccirm, comparators.get_predictions("test")], ignore_index=True)
scores = Scores(predictions, bootstrap, by="model")

# %%
overall = scores.summarize(
    ["auc", "accuracy", "f1_weighted", "f1_macro", "log_loss", "brier"]
)
chapter.table(
    "ccirm_performance",
    overall,
    "Overall results of CCIRM and its comparators on the test set, with 95% intervals.",
    shown=report.format_metrics(overall),
)

# %%
by_class = scores.summarize(
    ["precision", "sensitivity", "f1", "npv", "specificity", "f1_non_event"]
)
chapter.table(
    "ccirm_by_class",
    by_class,
    "Per-class results of CCIRM and its comparators on the test set, with 95% "
    "intervals.",
    shown=report.format_metrics(by_class),
)

# %%
figure = report.plot_confusion_matrices(scores.groups)
chapter.figure("ccirm_confusion", figure, "Confusion matrices on the test set.")

# %%
figure = report.plot_roc_curves(scores.groups)
chapter.figure("ccirm_roc", figure, "ROC curves on the test set.")

# %%
differences = compute_differences(scores, metric="accuracy")
threshold_finding = assess_threshold(ccirm, subject="CCIRM's threshold")

report.show_comparison(differences, comparators)
chapter.say(threshold_finding)
chapter.say(*store.list_reached_limits(), key="limits")
caption = "CCIRM's accuracy minus each comparator's, with simultaneous 95% intervals."
chapter.table("ccirm_lead", report.tabulate_accuracy_differences(differences), caption)

# %% [markdown]
# ## One split is not enough
#
# The study states results for one split with 41 test patients. Coverage is guaranteed
# on average over splits, so we repeatedly split the whole cohort into three parts. Each
# time the base model is refitted with its chosen hyperparameters, and calibration and
# sets are made afresh. Those hyperparameters were chosen on patients who now sometimes
# fall in the test set. That leaves coverage valid, but may make accuracy and AUC
# slightly optimistic; read those for their variability.

# %%
splits = [
    assign_partitions(sample, seed=settings.seed + 1 + repeat)
    for repeat in range(settings.repeated_splits)
]
alphas = sorted({0.02, 0.05, 0.1, 0.15, 0.2, 0.3, settings.alpha})
repeats = base_model.evaluate_splits(sample, splits, alphas, THRESHOLD)
chapter.state("results.repeated_splits")
report.show_repeated_splits(repeats)

# %%
means = repeats.compute_means(settings.alpha)
chapter.name(isotonic_chosen="Proportion choosing isotonic")
chapter.table(
    "conformal_repeated",
    report.tabulate_recipes(means),
    f"Means over {len(splits)} splits at alpha = {settings.alpha:g}, with 95% "
    "intervals for the simulation error.",
)

# %%
chapter.figure(
    "coverage_law",
    report.plot_coverage_distributions(repeats, distributions, settings.alpha),
    "Coverage from split to split. The shaded distribution is for the first split's "
    "class "
    "sizes; the line is the target.",
)

# %% [markdown]
# A smaller $\alpha$ gives more coverage, and leaves more patients with an uncertain
# set.

# %%
caption = f"Means over {len(splits)} splits at each alpha, with 95% bands."
chapter.figure("alpha_sweep", report.plot_alpha_sweep(repeats), caption)

# %%
# Repeated splits would mix a held-out site or period with the other rows.
primary = coverage["ours"] if chapter.terms.held_out else means["ours"]
class_coverage = primary.loc[["coverage_event", "coverage_non_event"]]
chapter.keep(
    "ccirm",
    {"predictions": predictions, "coverage": class_coverage, "alpha": settings.alpha},
)
estimates = coverage["ours"]["estimate"]
chapter.headline(
    ccirm={"model": base_model.best.model, "alpha": settings.alpha, **estimates}
)

# %%
performance = scores.summarize_group("ccirm", metrics=["auc", "brier"])
findings = [
    threshold_finding.brief,
    assess_coverage(coverage["ours"], alpha=settings.alpha),
]
chapter.state("ccirm")
report.state_methods("Ünal and Gürfidan", calibration, test, split_count=len(splits))
report.state_results(ours, performance.loc["auc"], findings, means["ours"])

# %% [markdown]
# The model of the first split is stored as it was tested, and `riskbook predict --model
# ccirm` applies it.

# %%
rule = ours.fit_rule(settings.alpha, THRESHOLD)
stored = base_model.to_stored_model(rule, chapter.read("study"), cohort, performance)
chapter.store_model(stored)

# %% [markdown]
# Both studies' models have now been tested. [The next chapter](10_shap.ipynb) returns
# to the lymphedema study, and asks what its models rely on.
