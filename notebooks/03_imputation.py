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
# # Imputing missing values
#
# Should missing values be left alone, imputed with a typical value, or predicted from
# the patient's other values? The lymphedema study tries all three. We ask first whether
# the choice changes the predictions, and then whether the imputed values are accurate.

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
imputer = None
missforest_trees = None
missforest_sweeps = None
mice_imputations = None

# %%
from imblearn.pipeline import Pipeline
from sklearn.impute import SimpleImputer

from riskbook.models import ColumnKindTransformer, OneHot
from riskbook.replication import (
    ChainedEquations,
    GridScores,
    MissForest,
    PackageMissForest,
    SearchReport,
    compute_imputation_errors,
    tune_hyperparameters,
)
from riskbook.reporting import open_chapter

chapter = open_chapter("03", globals(), book="compendium")
settings = chapter.settings
bootstrap = chapter.bootstrap
store = chapter.fit_store
training = chapter.read("training")
fold = chapter.read("folds")

# %% [markdown]
# ## Three pipelines
#
# A *pipeline* is everything that is done to the table before a model sees it. Each
# starts from numbers, and from *codes* that stand for a category's levels. *No
# preprocessing* only spreads the codes into one column for each level, which is called
# one-hot encoding. *Simple* first imputes a number with its mean and a code with its
# mode. *MissForest* starts there, then predicts each incomplete column from the others
# with a random forest, until the imputed values converge or the iterations run out;
# with `imputer: package`, the package described below replaces it. None of them sees
# the outcome.

# %% tags=["shown"]
mean_or_mode = ColumnKindTransformer(
    numbers=SimpleImputer(strategy="mean"),
    codes=SimpleImputer(strategy="most_frequent"),
)
limits = {"trees": settings.missforest_trees, "sweeps": settings.missforest_sweeps}
forests = {
    "published": MissForest(**limits, random_state=settings.seed),
    "package": PackageMissForest(**limits, random_state=settings.seed),
}
missforest = forests[settings.imputer]

# %% tags=["shown"]
steps = {
    "none": Pipeline([("one_hot", OneHot())]),
    "simple": Pipeline([("impute", mean_or_mode), ("one_hot", OneHot())]),
    "missforest": Pipeline([("impute", missforest), ("one_hot", OneHot())]),
}

# %% [markdown]
# The study has nine models: logistic regression; nearest neighbours (KNN); a support
# vector machine (SVM); two *forests*, random and extremely randomised, which average
# many trees; three *boosters*, LightGBM, CatBoost and XGBoost, in which each tree
# corrects those before it; and TabPFN, a network pretrained on synthetic tables.
#
# Each *pair* of a pipeline and a model that the settings include is tuned by the search
# that [chapter 6](06_tuning.ipynb) describes. The search tries several *candidates*, or
# choices of the model's *hyperparameters*, the settings that are not estimated by
# fitting. It also finds the *threshold* at or above which a risk is classified as
# positive. Each fold is scored with a candidate and a threshold that were chosen on the
# others.

# %%
imputation = tune_hyperparameters(steps, training, fold, settings, store)
chapter.keep("imputation", imputation)

report = SearchReport(imputation)
chapter.state("pipelines", *report.describe_pipelines())
chapter.say(*store.list_reached_limits(), key="limits")

# %% [markdown]
# ## Does it change the predictions?
#
# F1, the study's criterion, balances the proportion of events that are classified as
# positive (*sensitivity*) against the proportion of positives that are events
# (*precision*, or positive predictive value). The AUC, or *C-statistic*, measures
# discrimination: it is the probability that an event is given a higher risk than a
# non-event. The Brier score is the mean squared error of the risks, so lower is better.

# %%
metrics = ["f1", "auc", "brier"]
scores = GridScores(imputation.get_predictions(), bootstrap)

caption = (
    "Out-of-fold performance with each way of handling missing values, and 95% "
    "intervals."
)
chapter.figure("imputation", scores.plot_metrics(metrics), caption)
chapter.say(report.describe_unevaluated_pairs())

# %% [markdown]
# Overlap between those intervals says little, because every pipeline faces the same
# hard patients. A *paired* comparison resamples the patients once for both sides and
# looks at the difference. Throughout the paper, "higher" and "lower" mean that the 95%
# interval of a difference excludes zero. The intervals reflect which patients were
# scored, and not how a model would vary if it were trained on others.

# %%
chapter.say(
    scores.describe_contrast("f1", pipeline="missforest", reference="simple"),
    scores.describe_contrast("f1", pipeline="none", reference="missforest"),
)

# %%
comparisons = [("missforest", "simple"), ("none", "missforest")]
contrasts = scores.tabulate_contrasts(comparisons, metrics)
caption = (
    "Pipeline minus reference, out of fold, averaged over the models that both have, "
    "with 95% intervals."
)
chapter.table("imputation_contrasts", contrasts, caption)

# %% [markdown] tags=["optional"]
# ## Are the imputed values accurate?
#
# Values that are really missing cannot be checked, so we mask known ones. In up to six
# numbers and six coded predictors, the most incomplete first, a fifth of the known
# values is masked at random. Each imputer learns from all folds but the first and then
# imputes the first.
#
# We add two more imputers. The `missforest` package is a common choice in Python,
# though it departs from the published algorithm: it uses LightGBM, and learns from its
# own imputed values. Chained equations (MICE) draw values at random by design, so they
# are evaluated by the mean of their draws, moved to the nearest code where a code is
# needed.

# %%
draws = range(settings.mice_imputations)
imputers = {
    "simple": [mean_or_mode],
    "missforest": [forests["published"]],
    "package": [forests["package"]],
    "mice": [ChainedEquations(random_state=settings.seed + draw) for draw in draws],
}
errors = compute_imputation_errors(
    imputers,
    training=training[fold != 0],
    scored=training[fold == 0],
    bootstrap=bootstrap,
    store=store,
)
if errors:
    caption = "Errors on values that were masked at random, with 95% intervals."
    chapter.table("recovery", errors.summarize(), caption)

# %%
for kind in errors:
    chapter.say(
        errors.describe_difference(kind, "missforest", reference="simple"),
        errors.describe_difference(kind, "missforest", reference="package"),
    )

# %% [markdown]
# Masked values are missing completely at random, which is the easy case. Values that
# are really missing may differ from those recorded.

# %% [markdown] tags=["closing"]
# [The next chapter](04_scaling_and_balancing.ipynb) keeps the imputers fixed and adds
# two more steps.
