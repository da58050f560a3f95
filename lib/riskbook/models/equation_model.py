"""`EquationModel`: a penalised regression with smooth curves, as a scikit-learn classifier."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from riskbook.cohort.follow_up import FollowUp
from riskbook.cohort.formula_evaluation import evaluate_formulas
from riskbook.config.settings import MissingData
from riskbook.errors import InvalidValueError, suggest_name
from riskbook.formula.parser import parse_formula
from riskbook.io.table import format_cell_value
from riskbook.metrics.calibration import compute_prevalence_offset
from riskbook.metrics.hazards import CoxLikelihood
from riskbook.models import penalised
from riskbook.models.chained_imputation import NO_IMPUTATIONS, draw_imputations, encode_outcome
from riskbook.models.classifier import ImputingClassifier
from riskbook.models.equation import RISK, Equation
from riskbook.models.equation_printer import GENERATED_NAMES, EquationPrinter, find_unused_prefix
from riskbook.models.interactions import build_interaction
from riskbook.models.regression import Effect, FullModel
from riskbook.models.sampling import Sample
from riskbook.models.screening import screen_terms
from riskbook.models.term_inference import build_term, parse_reference
from riskbook.models.terms import Term
from riskbook.text import normalize_text


class EquationModel(ImputingClassifier):
    """A printable logistic regression for a binary outcome, on a DataFrame with missing values and text.

    Each numeric predictor gets a spline, and each predictor a penalty that is estimated from the data. Predictors with
    a negligible contribution are dropped.

    Parameters
    ----------
    max_predictors : int, optional
        The most predictors that the equation may have.
    keep : sequence of column names
        Predictors that are never dropped.
    prevalence : float, optional
        The population's event rate, if the rows are a case-control sample.
    threshold : float
        The risk from which `predict` returns the event.
    pos_label : optional
        The event. It is required unless the classes are 0/1, -1/1, false/true, no/yes or n/y.
    missing_data : {"multiple_imputation", "indicator", "complete_case"}
        How `fit` handles missing predictors. Except with "indicator", a prediction imputes a missing value from the
        patient's other values.
    imputations : int
        The number of imputations.
    linear : sequence of column names
        Numbers that get neither a spline nor a logarithm, and ordered categories that get only a trend.
    interactions : sequence of pairs of column names
        Each pair gets a penalised product term. It and its two predictors are never dropped.
    reference : mapping, optional
        For a column, the level or number that its ratios are relative to. It changes no risk.
    random_state : int
        The seed of the imputations.

    Examples
    --------
    >>> import riskbook
    >>> cohort = riskbook.simulate_cohort("lymphedema", 200, seed=1)
    >>> model = riskbook.EquationModel(max_predictors=1, keep=["age"]).fit(cohort.predictors, cohort.outcome)
    >>> model.predictors_, model.predict_risk(cohort.predictors).shape
    (['age'], (200,))
    >>> list(model.predict_interval(cohort.predictors))
    ['low', 'high']
    """

    def __init__(
        self,
        max_predictors: int | None = None,
        keep: Sequence[Any] = (),
        prevalence: float | None = None,
        threshold: float = 0.5,
        pos_label: Any = None,
        missing_data: MissingData = "multiple_imputation",
        imputations: int = 10,
        linear: Sequence[Any] = (),
        interactions: Sequence[Sequence[Any]] = (),
        reference: Mapping[Any, Any] | None = None,
        random_state: Any = 42,
    ) -> None:
        self.max_predictors = max_predictors
        self.keep = keep
        self.prevalence = prevalence
        self.threshold = threshold
        self.pos_label = pos_label
        self.missing_data = missing_data
        self.imputations = imputations
        self.linear = linear
        self.interactions = interactions
        self.reference = reference
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        follow_up: pd.DataFrame | None = None,
        sampling_weight: Any = None,
        whole_follow_up: FollowUp | None = None,
    ) -> Self:
        """`groups` identifies each row's patient, to correct for clustering. With `follow_up`, it fits a Cox model.

        With `whole_follow_up`, it also gives a risk at each further horizon, from the same coefficients.
        """
        if self.max_predictors is not None:
            check_scalar(self.max_predictors, "max_predictors", Integral, min_val=max(1, len(self.forced_predictors)))
        [model] = self.fit_each_size([self.max_predictors], X, y, groups, follow_up, sampling_weight, whole_follow_up)
        self.__dict__.update(vars(model))
        return self

    def fit_each_size(
        self,
        sizes: Sequence[int | None],
        X: Any,
        y: Any,
        groups: Any = None,
        follow_up: pd.DataFrame | None = None,
        sampling_weight: Any = None,
        whole_follow_up: FollowUp | None = None,
    ) -> list[Self]:
        """Return a fitted copy for each `max_predictors` in `sizes`. They share the imputations and the penalties."""
        sample = self._read_sample(X, y, groups, follow_up, sampling_weight, whole_follow_up)
        sample, self.threshold_, models = replace(sample, X=_normalize_labels(sample.X)), self.threshold or 0.5, []
        offset = compute_prevalence_offset(np.average(sample.y, weights=sample.sampling_weight), self.prevalence)
        prefix = find_unused_prefix(sample.X, GENERATED_NAMES)
        with threadpool_limits(1):
            full_model = self._fit_full_model(sample)
            for size in sizes:
                model = copy(self).set_params(max_predictors=size)
                model.regression_ = regression = full_model.select_terms(size)
                model.effects_ = {
                    item.term.shape.name: item for item in regression.effects if len(item.term.shape.names) == 1
                }
                model.predictors_ = list(model.effects_)
                model.printer_ = EquationPrinter(regression, offset, self.missing_data, prefix)
                model.risk_equation_ = model.printer_.print_equation()
                models.append(model)
        return models

    def _fit_full_model(self, sample: Sample) -> FullModel:
        X, outcome, patient, follow_up = sample.X, sample.y, sample.patient, sample.follow_up
        weight = (
            np.ones(len(X))
            if sample.sampling_weight is None
            else sample.sampling_weight / sample.sampling_weight.mean()
        )
        likelihood: penalised.Likelihood = penalised.Logistic(outcome, weight)
        if follow_up is not None:
            likelihood = CoxLikelihood(follow_up.assign(outcome=outcome, sampling_weight=weight))
        keep, imputations = self.forced_predictors, NO_IMPUTATIONS
        main_terms, interaction_terms = self.build_terms(X, patient)
        terms, screened_out = screen_terms(list(filter(None, main_terms.values())), X, likelihood, keep)
        if self.missing_data == "multiple_imputation":
            candidates, statuses = (
                X[[term.shape.name for term in terms]],
                encode_outcome(outcome, follow_up, sample.sampling_weight),
            )
            imputations = draw_imputations(
                candidates,
                statuses,
                patient,
                self.imputations,
                self._draw_seed(),
                list(interaction_terms),
                fit_hazards=partial(penalised.fit_linear_hazards, likelihood)
                if isinstance(likelihood, CoxLikelihood)
                else None,
            )
        terms += filter(None, interaction_terms.values())
        if self.prevalence:
            rate = np.average(outcome, weights=weight)
            weight = weight * np.where(outcome, self.prevalence / rate, (1 - self.prevalence) / (1 - rate))
        return FullModel.from_terms(terms, sample, weight, imputations, likelihood, screened_out, keep)

    def build_terms(
        self, X: pd.DataFrame, patient: np.ndarray
    ) -> tuple[dict[str, Term | None], dict[tuple[str, str], Term | None]]:
        """Return each candidate's term and each interaction's, or None if it has too little variation.

        Raise InvalidValueError if `keep`, `linear`, `interactions` or `reference` does not fit `X`.
        """
        linear, pairs = _normalize_names(self.linear), self._get_interaction_pairs()
        references = {_normalize_name(name): value for name, value in (self.reference or {}).items()}
        named = {"keep": _normalize_names(self.keep), "linear": linear, "reference": list(references)}
        for parameter, names in (named | {"interactions": [name for pair in pairs for name in pair]}).items():
            for name in (name for name in names if name not in X):
                raise InvalidValueError(
                    f"{parameter} names '{name}', which is not a predictor.{suggest_name(name, X.columns)}"
                )
        for name in (name for name in linear if X[name].dtype != float and not X[name].cat.ordered):
            raise InvalidValueError(f"linear names '{name}', whose levels have no order.", "Remove it from `linear`.")
        references = {name: parse_reference(X[name], value) for name, value in references.items()}
        terms = {
            name: build_term(column, patient, self.missing_data == "indicator", name in linear, references.get(name))
            for name, column in X.items()
        }
        return terms, {pair: build_interaction(terms[pair[0]], terms[pair[1]], X, patient) for pair in pairs}

    def _get_interaction_pairs(self) -> list[tuple[str, str]]:
        pairs: dict[frozenset[str], tuple[str, str]] = {}
        for pair in self.interactions:
            if len(names := _normalize_names(pair)) != 2:
                raise InvalidValueError(
                    f"`interactions` needs pairs of different predictors, and it has {pair!r}.",
                    'Write it as [("age", "sex")].',
                )
            pairs.setdefault(frozenset(names), (names[0], names[1]))
        return list(pairs.values())

    @property
    def forced_predictors(self) -> list[str]:
        """The predictors that `keep` and `interactions` protect from selection."""
        interacting = [name for pair in self._get_interaction_pairs() for name in pair]
        return list(dict.fromkeys([*_normalize_names(self.keep), *interacting]))

    def remove_predictors(self, names: Collection[str]) -> Self:
        """Return an unfitted copy for a table without `names`, whose `max_predictors` is lower by their number."""
        return clone(self).set_params(
            max_predictors=self.max_predictors and self.max_predictors - len(names),
            keep=[name for name in self.forced_predictors if name not in names],
            linear=[name for name in _normalize_names(self.linear) if name not in names],
            interactions=[pair for pair in self._get_interaction_pairs() if set(pair).isdisjoint(names)],
            reference={name: value for name, value in (self.reference or {}).items() if name not in names},
        )

    @property
    def interaction_effects(self) -> list[Effect]:
        return self.regression_.effects[len(self.effects_) :]

    @property
    def equation_(self) -> Equation:
        """The printed equation, with its interval. Refits need only `risk_equation_`, which has none."""
        return self.risk_equation_.model_copy(update={"interval": self.printer_.print_interval()})

    def compute_risk_at(self, total: np.ndarray) -> np.ndarray:
        """Return the risk at each `total` of the effects' contributions, with no value missing."""
        linear = pd.DataFrame({"lp": self.printer_.intercept + total})
        return evaluate_formulas({RISK: parse_formula(self.printer_.format_link().format("lp"))}, linear)[RISK]

    def _compute_risk(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.risk_equation_.predict_proba(_normalize_labels(self._read_features(X, first=False)))[:, 1]

    def predict_further_risks(self, X: Any) -> dict[str, np.ndarray]:
        """Return the risks at each horizon H after the primary one, as `risk_at_H`."""
        check_is_fitted(self)
        return self.risk_equation_.predict_further_risks(_normalize_labels(self._read_features(X, first=False)))

    def predict_interval(self, X: Any) -> pd.DataFrame:
        """Return the `low` and `high` ends of each row's 95% interval for its risk of the event.

        It allows for the estimation of the coefficients, for the predictors that selection dropped, and for any
        missing values.
        """
        self._require_event()
        interval = self.equation_.predict_interval(_normalize_labels(self._read_features(X, first=False)))
        return interval.set_axis(X.index) if isinstance(X, pd.DataFrame) else interval


def _normalize_names(labels: Any) -> list[str]:
    return list(dict.fromkeys(map(_normalize_name, [labels] if isinstance(labels, str) else labels)))


def _normalize_name(label: Any) -> str:
    return normalize_text(str(label)) or "(no name)"


def _normalize_labels(X: pd.DataFrame) -> pd.DataFrame:
    """Return `X` with every column name and level spelled as the formula parser returns it."""

    def is_normalized(dtype: Any) -> bool:
        if isinstance(dtype, pd.CategoricalDtype):
            return all(
                isinstance(level, str) and level == _normalize_name(level) for level in dtype.categories.tolist()
            )
        return dtype == np.float64

    def normalize_levels(column: pd.Series) -> pd.Series:
        column = column.astype("category")
        names = pd.Index([_normalize_name(format_cell_value(level)) for level in column.cat.categories], dtype="str")
        codes = np.append(names.unique().get_indexer(names), -1)[column.cat.codes]
        return pd.Series(pd.Categorical.from_codes(codes, names.unique(), column.cat.ordered), column.index)

    frame = X.set_axis(list(map(_normalize_name, X.columns)), axis=1)
    if frame.columns.has_duplicates:
        raise InvalidValueError("Two column names of X differ only in their spaces.", "Give each its own name.")
    return frame.assign(
        **{name: normalize_levels(frame[name]) for name, dtype in frame.dtypes.items() if not is_normalized(dtype)}
    )
