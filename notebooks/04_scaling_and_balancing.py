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
# # Scaling and balancing
#
# Two steps are added to clinical pipelines almost by habit. Z-scores put every
# measurement on one scale. SMOTE adds synthetic cases of the minority class to remove
# class imbalance. What does each do to F1, and what does it do to the risks?

# %% tags=["parameters"]
study = None
out = None
budget = None
seed = None
candidates = None
search = None
pipelines = None
models = None
spaces = None
max_trees = None
tabpfn_weights = None
tabpfn_members = None
tabpfn_pipelines = None
bootstraps = None

# %%
from imblearn.pipeline import Pipeline
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from riskbook.models import ColumnKindTransformer, OneHot
from riskbook.replication import (
    GridScores,
    MixedSMOTE,
    SearchReport,
    Tomek,
    tune_hyperparameters,
)
from riskbook.reporting import open_chapter

chapter = open_chapter("04", globals(), book="compendium")
settings = chapter.settings
bootstrap = chapter.bootstrap
store = chapter.fit_store
training = chapter.read("training")
fold = chapter.read("folds")
imputation = chapter.read("imputation")

# %% [markdown]
# ## Three more pipelines
#
# The imputers are those of the last chapter. The study names SMOTE-Tomek, which we
# apply to the one-hot columns. SMOTE places each new case on the line between two real
# ones, and Tomek's rule then removes pairs of nearest neighbours whose outcomes
# disagree. Only training data are resampled, never validation or test data.

# %% tags=["shown"]
simple = ("impute", imputation.pipelines["simple"]["impute"])
missforest = ("impute", imputation.pipelines["missforest"]["impute"])
scale = ("scale", ColumnKindTransformer(numbers=StandardScaler()))
one_hot = ("one_hot", OneHot())

smote = MixedSMOTE(k_neighbors=5, codes_as_numbers=True, random_state=settings.seed)
balance = ("balance", smote)
clean = ("clean", Tomek())

# %% tags=["shown"]
steps = {
    "simple_norm_balance": Pipeline([simple, scale, one_hot, balance, clean]),
    "missforest_norm": Pipeline([missforest, scale, one_hot]),
    "missforest_norm_balance": Pipeline([missforest, scale, one_hot, balance, clean]),
}

# %%
balancing = tune_hyperparameters(steps, training, fold, settings, store)
chapter.keep("balancing", balancing)

report = SearchReport(balancing)
chapter.state("pipelines", *report.describe_pipelines())

# %%
metrics = ["f1", "auc", "brier"]
grid = imputation + balancing
predictions = grid.get_predictions().query("pipeline != 'none'")
scores = GridScores(predictions, bootstrap)

caption = SearchReport(grid).format_balancing_caption()
chapter.figure("scaling_and_balancing", scores.plot_metrics(metrics), caption)
chapter.say(report.describe_unevaluated_pairs())
chapter.say(*store.list_reached_limits(), key="limits")

# %% [markdown]
# ## Z-scores
#
# A tree asks only whether a value lies above a split point, so scale cannot matter to
# it, and the trees' fits are shared between the scaled and unscaled pipelines. KNN and
# the SVM measure distances, in which a column in the thousands drowns a column in
# single figures.

# %%
scaling = scores.compare_pipelines("auc", "missforest_norm", reference="missforest")

figure = report.plot_differences(scaling, xlabel="AUC with z-scores minus AUC without")
caption = (
    "The change in out-of-fold AUC from z-scores, with intervals that hold for all "
    "models at once."
)
chapter.figure("scaling", figure, caption)
chapter.say(report.describe_differences(scaling, subject="With z-scores, the AUC"))

# %% [markdown]
# ## Balancing
#
# SMOTE teaches a model that half of all patients have the event. That helps when the
# threshold is fixed at one half. Here the threshold is tuned anyway, so any gain has to
# come from better discrimination, and it has to be set against what happens to the
# risks.

# %%
balanced = "missforest_norm_balance"
unbalanced = "missforest_norm"
chapter.say(
    scores.describe_contrast("f1", pipeline=balanced, reference=unbalanced),
    scores.describe_contrast("brier", pipeline=balanced, reference=unbalanced),
)

# %%
comparisons = [
    (balanced, unbalanced),
    (unbalanced, "missforest"),
    ("simple_norm_balance", "simple"),
]
contrasts = scores.tabulate_contrasts(comparisons, metrics)
caption = (
    "Pipeline minus reference, out of fold, averaged over the models that both have, "
    "with 95% intervals."
)
chapter.table("balancing_contrasts", contrasts, caption)

# %% [markdown]
# Risks that have been pushed up can be brought down again. To *recalibrate*, we fit a
# logistic regression of the outcome on each model's log odds in the other folds' real
# patients, and apply it to the fold in hand.

# %%
before = predictions.query("pipeline in [@unbalanced, @balanced]")
after = GridScores(before, bootstrap).cross_calibrate().predictions

by_row = before[["pipeline", "model"]].assign(
    mean_risk=before["risk"],
    mean_risk_recalibrated=after["risk"],
    brier=(before["risk"] - before["outcome"]) ** 2,
    brier_recalibrated=(after["risk"] - after["outcome"]) ** 2,
)
by_pair = by_row.groupby(["pipeline", "model"], sort=False).mean().reset_index()
chapter.name(
    mean_risk_recalibrated="Mean risk, recalibrated",
    brier_recalibrated="Brier score, recalibrated",
)
caption = f"Mean risk and Brier score; the event rate is {training.y.mean():.3f}."
chapter.table("balancing_calibration", by_pair, caption)

# %%
if len(before):
    first_model = before["model"].iloc[0]
    figure, caption = report.plot_recalibration_by_pipeline(before, after, first_model)
    chapter.figure("balancing_calibration", figure, caption)

# %% [markdown] tags=["optional"]
# ## SMOTENC beside it
#
# SMOTE can synthesise patients who had four tenths of an operation. Its variant for
# mixed data, SMOTENC, gives each new case the commonest code among its neighbours
# instead. That keeps patients possible, but a sign that is rare among events loses
# every vote, and so is erased from the synthetic ones. We run it beside the study's
# method, with the same number of neighbours, for logistic regression and LightGBM, if
# they were evaluated with MissForest and SMOTE.

# %% tags=["shown"]
nominal_smote = ("balance", clone(smote).set_params(codes_as_numbers=False))
smotenc = {"smotenc": Pipeline([missforest, scale, nominal_smote, one_hot, clean])}

# %%
pairs = [
    ("smotenc", model)
    for model in ["logistic", "lightgbm"]
    if (balanced, model) in balancing.best_candidates
]
variant = tune_hyperparameters(smotenc, training, fold, settings, store, pairs=pairs)
with_variant = balancing + variant
chapter.name(smotenc="SMOTENC in place of SMOTE", smote_neighbours="SMOTE neighbours")

# %%
if pairs:
    row_counts = with_variant.count_synthetic_rows(
        [balanced, "smotenc"], training, fold, settings.seed, store
    )
    caption = "What a model is fitted to in the first fold, under each."
    chapter.table("synthetic_rows", row_counts, caption)

# %%
if pairs:
    paired = GridScores(with_variant.get_predictions(), bootstrap)
    change = paired.compute_contrast("auc", "smotenc", reference=balanced)
    chapter.say(
        report.describe_difference(
            change, "The out-of-fold AUC", first="with SMOTENC", second="with SMOTE"
        )
    )
    contrasts = paired.tabulate_contrasts([("smotenc", balanced)], metrics)
    caption = "SMOTENC minus SMOTE, out of fold, with 95% intervals."
    chapter.table("smote_reading", contrasts, caption)

# %% [markdown] tags=["closing"]
# One pipeline remains, and it is the one that [the study found
# best](05_case_deletion.ipynb).
