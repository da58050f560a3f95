"""`Equation`: a model that consists of formulas, and its file format."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from riskbook.cohort.follow_up import Horizon, find_time_unit
from riskbook.cohort.formula_evaluation import evaluate_formulas
from riskbook.cohort.labels import append_unit
from riskbook.cohort.schema import Column, Schema
from riskbook.cohort.spellings import find_clashing_levels
from riskbook.cohort.transforms import get_raw_name, list_compared_levels
from riskbook.config.settings import MissingData
from riskbook.config.study import Conventions, Duration, Formula, StrictModel, Study, Text, TextList, validate_keys
from riskbook.errors import InvalidValueError, UserError, suggest_name
from riskbook.formula.parser import Node, parse_formula
from riskbook.metrics.intervals import Z
from riskbook.metrics.predictions import get_risk_column
from riskbook.metrics.scores import to_class_probabilities
from riskbook.text import is_number, make_value_key, pluralize_noun
from riskbook.yaml_text import read_yaml_mapping
from riskbook.yaml_writer import format_yaml

FORMAT = 2
UNNAMED_OUTCOME = "(the outcome)"
RISK = "the risk"  # the key of the risk formula; no generated term name contains a space


def _normalize_predictors(keys: Any) -> Any:
    if isinstance(keys, list):
        return {name: {} for name in keys if isinstance(name, str)}
    return {name: fields or {} for name, fields in keys.items()} if isinstance(keys, dict) else keys


class Predictor(StrictModel):
    label: Text | None = None
    unit: Text | None = None
    range: tuple[float, float] | None = None
    levels: TextList = []
    names: dict[Text, Text] = {}  # the levels' display names
    typical: Text | None = None
    gaps: Annotated[float, Field(ge=0, le=1)] | None = None  # the proportion of missing values in development
    joined: dict[Text, Text] = {}  # each sparse ordinal level, and the neighbour whose coefficient it shares
    withheld: Literal["values", "formula"] | None = None  # what the study has for this column and the file omits
    raw: Predictor | None = None  # the column before its own `derive` formula replaces it


class Interval(StrictModel):
    """A 95% interval: `risk` at 1.96 standard errors on each side of `term`.

    The squared standard error is `variance` plus the sum of squares of the vector `columns @ factor`.
    """

    patients: Annotated[int, Field(gt=0)] | None = None  # in development
    term: Text
    risk: Formula
    variance: Formula = "0"
    columns: list[Formula] = []
    factor: list[list[FiniteFloat]] = []

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        if len(self.factor) != len(self.columns) or len(set(map(len, self.factor))) > 1:
            raise InvalidValueError("`factor` needs one row for each of `columns`, and all rows of one length.")
        if parse_formula(self.risk).names != [self.term]:
            raise InvalidValueError(f"The interval's `risk` must be a formula of its `term`, '{self.term}', alone.")
        return self

    @property
    def formulas(self) -> dict[str, Node]:
        """`variance`, then `columns`. No term has such a name, because a name is trimmed."""
        return {f" {index}": parse_formula(text) for index, text in enumerate([self.variance, *self.columns])}


class Equation(StrictModel):
    """docs/equation-file.md explains each key."""

    format: int = FORMAT
    title: Text = "A risk equation"
    predicts: Text = "the event"
    horizon: Duration | None = None
    time_unit: Text | None = None
    simulated: bool = False
    smoke_run: bool = False
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    provenance: TextList = []
    limits: TextList = []
    study: dict[str, Any] = {}
    visit_columns: TextList = []
    missing_data: MissingData | None = None
    most_gaps: int | None = None
    unseen_levels: Literal["no risk", "missing"] = "no risk"
    predictors: Annotated[dict[Text, Predictor], BeforeValidator(_normalize_predictors)] = {}
    terms: dict[Text, Formula] = {}
    risk: Formula
    risk_at: dict[Duration, Formula] = {}  # at each further horizon
    baseline_hazard: dict[Duration, Annotated[FiniteFloat, Field(ge=0)]] = {}  # cumulative, by time
    interval: Interval | None = None

    @model_validator(mode="after")
    def _require_known_names(self) -> Self:
        known = set(self.predictors)
        for name, formula in self.formulas.items():
            location = ("terms", name) if name in self.terms else ("risk",) if name == RISK else ("risk_at",)
            if name in self.predictors:
                raise InvalidValueError(f"'{name}' is both a predictor and a term.", "Rename the term.").set_key_path(
                    *location
                )
            for unknown in (item for item in formula.names if item not in known):
                fix = suggest_name(unknown, known).strip() or "List it under predictors, or define it above."
                raise InvalidValueError(
                    f"The formula for {name} uses '{unknown}', which is no predictor or earlier term.", fix
                ).set_key_path(*location)
            for column, level in list_compared_levels(formula):
                levels = self.predictors.get(column, Predictor()).levels
                if levels and make_value_key(level) not in map(make_value_key, levels):
                    raise InvalidValueError(
                        f"'{column}' has no level '{level}'.{suggest_name(level, levels)}"
                    ).set_key_path(*location)
            known.add(name)
        if self.interval:
            names = [self.interval.term, *(name for node in self.interval.formulas.values() for name in node.names)]
            for unknown in (name for name in names if name not in {*self.terms, *self.used}):
                raise InvalidValueError(
                    f"The interval uses '{unknown}', which no formula defines or uses."
                ).set_key_path("interval")
        for name in (name for name, item in self.predictors.items() if item.range and item.range[0] > item.range[1]):
            raise InvalidValueError("A range is written [low, high].").set_key_path("predictors", name)
        return self

    @model_validator(mode="after")
    def _require_consistent_times(self) -> Self:
        if self.risk_at and (not self.horizon or self.horizon in self.risk_at):
            raise InvalidValueError("`risk_at` is for other times than `horizon`, which it needs.").set_key_path(
                "risk_at"
            )
        times = sorted(self.baseline_hazard)
        if times and not (self.horizon and {self.horizon, *self.risk_at} <= set(times)):
            raise InvalidValueError("`baseline_hazard` needs a value at each horizon.").set_key_path("baseline_hazard")
        if (np.diff([self.baseline_hazard[time] for time in times]) < 0).any():
            raise InvalidValueError("`baseline_hazard` is cumulative, so it cannot fall.").set_key_path(
                "baseline_hazard"
            )
        return self

    @property
    def risk_names(self) -> dict[float, str]:
        """The key in `formulas` of the risk at each horizon, the earliest first."""
        names = {time: f"{RISK} at {time:.10g}" for time in self.risk_at} | {self.horizon or 0: RISK}
        return dict(sorted(names.items()))

    @property
    def formulas(self) -> dict[str, Node]:
        further = {self.risk_names[time]: text for time, text in self.risk_at.items()}
        return {name: parse_formula(text) for name, text in {**self.terms, RISK: self.risk, **further}.items()}

    @property
    def used(self) -> list[str]:
        """The predictors that the formulas reference. Any others are source columns of those."""
        named = {name for formula in self.formulas.values() for name in formula.names}
        return [name for name in self.predictors if name in named]

    @property
    def imputes_missing_values(self) -> bool:
        """True if a missing value is imputed from the others, and carries no risk of its own."""
        return self.missing_data in ("multiple_imputation", "complete_case")

    @property
    def prediction_horizon(self) -> Horizon | None:
        return Horizon(self.horizon, find_time_unit(self.time_unit or "") or self.time_unit) if self.horizon else None

    @property
    def event(self) -> str:
        return f"{self.predicts} within {self.prediction_horizon}" if self.horizon else self.predicts

    def _trace_inputs(self) -> tuple[dict[str, Node], set[str]]:
        derivations, needed = dict[str, Node](), set(self.used)
        for name, text in reversed(self.study.get("derive", {}).items()):
            sources = set(parse_formula(text).names)
            if name in needed and (name in sources or sources <= set(self.predictors)):
                derivations, needed = {name: parse_formula(text)} | derivations, needed - {name} | sources
        return derivations, needed

    @property
    def derivations(self) -> dict[str, Node]:
        """The study's formulas that lead from the `inputs` to the predictors that are used, in order."""
        return self._trace_inputs()[0]

    @property
    def inputs(self) -> list[str]:
        """The columns that a user must supply for a patient."""
        needed = self._trace_inputs()[1]
        return [*(name for name in self.predictors if name in needed), *sorted(needed - set(self.predictors))]

    @property
    def all_predictors(self) -> dict[str, Predictor]:
        """`predictors`, after each replaced column's `raw` description under its raw name."""
        return {get_raw_name(name): item.raw for name, item in self.predictors.items() if item.raw} | self.predictors

    def evaluate_terms(self, X: pd.DataFrame) -> dict[str, np.ndarray]:
        """Evaluate each term, then the risk, for each row of `X`. A row that lacks a required value has NaN."""
        values = evaluate_formulas(self.formulas, X)
        for risk in (risks := np.array([values[name] for name in self.risk_names.values()])):
            if len(invalid_rows := np.flatnonzero((risk < 0) | (risk > 1))):
                raise UserError(
                    f"The equation gives a risk of {risk[invalid_rows[0]]:.4g} in row {X.index[invalid_rows[0]]}, "
                    f"and one outside 0 to 1 in {pluralize_noun(len(invalid_rows), 'row')} in all.",
                    "Divide a percentage by 100, or put log odds within logistic().",
                )
        if (is_falling := (np.diff(risks, axis=0) < -1e-9).any(axis=0)).any():
            raise UserError(
                f"The equation gives a lower risk at a later horizon in row {X.index[is_falling][0]}.",
                "Check `risk` and `risk_at`: each is the risk by that time, so it cannot fall.",
            )
        return values

    def predict_further_risks(self, X: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return the risks at each horizon of `risk_at`, by column name."""
        values = self.evaluate_terms(X) if self.risk_at else {}
        return {get_risk_column(time): values[self.risk_names[time]].round(12) for time in sorted(self.risk_at)}

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return to_class_probabilities(self.evaluate_terms(X)[RISK])

    def predict_interval(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the `low` and `high` ends of each row's 95% interval. The equation must have an `interval`."""
        assert self.interval
        term, formulas = self.interval.term, self.interval.formulas
        values = evaluate_formulas(self.formulas | formulas, X)
        variance, *columns = (values[name] for name in formulas)
        if columns:
            variance = variance + ((np.column_stack(columns) @ self.interval.factor) ** 2).sum(axis=1)
        margin = Z * np.sqrt(np.where(variance >= 0, variance, np.nan))
        ends = pd.DataFrame({term: np.r_[values[term] - margin, values[term] + margin]})
        risks = evaluate_formulas({RISK: parse_formula(self.interval.risk)}, ends)[RISK].reshape(2, -1).clip(0, 1)
        return pd.DataFrame({"low": risks.min(axis=0), "high": risks.max(axis=0)}, X.index)

    def to_schema(self) -> Schema:
        """Return the schema that the file declares for its predictors."""
        text_columns = {column for formula in self.formulas.values() for column, _ in list_compared_levels(formula)}
        derive = {name: parse_formula(text) for name, text in self.study.get("derive", {}).items()}
        for index, formula in enumerate(derive.values()):
            pending = list(derive)[index:]
            text_columns |= {
                get_raw_name(name) if name in pending else name for name, _ in list_compared_levels(formula)
            }

        def declare_column(name: str, item: Predictor) -> Column:
            numeric = name not in text_columns and all(map(is_number, [*item.levels, item.typical or "0"]))
            label = append_unit(item.label or name, item.unit)
            return Column.from_declaration(label, numeric, item.levels, item.range, item.typical, item.gaps or 0)

        columns = {name: declare_column(name, item) for name, item in self.all_predictors.items()}
        used = {name: columns.pop(name) for name in self.used}
        max_missing = len(used) - 1 if self.most_gaps is None else self.most_gaps
        return Schema(rows=0, events=0, most_gaps=max_missing, predictors=used, sources=columns)

    def get_conventions(self) -> Conventions:
        """Return the reading conventions under which levels such as Aa beside aa, or NA, are kept verbatim."""
        verbatim = {name: find_clashing_levels((item.raw or item).levels) for name, item in self.predictors.items()}
        return Conventions(
            verbatim={name: levels for name, levels in verbatim.items() if levels}, visit_columns=self.visit_columns
        )

    def get_study_keys(self) -> dict[str, Any]:
        """Return the keys of a study file that reads a table as this equation requires."""
        defaults = {"title": self.title, "outcome": UNNAMED_OUTCOME, "predictors": self.used}
        return defaults | ({"horizon": self.horizon} if self.horizon else {}) | self.study

    def to_study(self, path: Path) -> Study:
        """Return the validated study keys of the equation file at `path`, with placeholders for a table."""
        keys = {"path": path, **self.get_study_keys(), "data": path.name, "time": "time", "horizon": 1}
        return validate_keys(Study, keys, f"{path.name}, under study")

    def as_text(self) -> str:
        lines = [f"format: {FORMAT}"]
        for name, value in _format_scalars(self.model_dump(exclude_defaults=True, exclude={"format"})).items():
            if isinstance(value, str):
                lines.append(f"{name}: {format_yaml(value)}")
            elif isinstance(value, list):
                lines += [f"{name}:", *(f"  - {format_yaml(item)}" for item in value)]
            elif name == "baseline_hazard":
                lines.append(f"{name}: {format_yaml(value)}")
            else:
                lines.append(f"{name}:")
                for key, item in value.items():
                    if name == "interval" and isinstance(item, list):
                        lines += [f"  {key}:", *(f"    - {format_yaml(row)}" for row in item)]
                    else:
                        lines.append(f"  {format_yaml(key)}: {format_yaml(item)}")
        return "\n".join(lines) + "\n"


def _format_scalars(value: Any) -> Any:
    if isinstance(value, dict):
        return {_format_scalars(name): _format_scalars(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_format_scalars, value))
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)


def read_equation(path: Path) -> Equation:
    if not path.is_file():
        raise UserError(f"There is no equation file {path}.")
    keys = read_yaml_mapping(path, typed_key="")
    if keys is None or not {"risk", "terms"} & set(keys):
        raise UserError(f"{path.name} is not an equation file.", "One has the keys `predictors` and `risk`.")
    if keys.get("format", "1") not in map(str, range(1, FORMAT + 1)):
        raise UserError(
            f"{path.name} has format {keys['format']}, and this riskbook reads up to {FORMAT}.", "Upgrade riskbook."
        )
    equation = validate_keys(Equation, keys, path)
    if not equation.used and not equation.provenance:
        raise UserError(f"{path.name} uses no predictor.", "List each under `predictors`, and use it in a formula.")
    equation.to_study(path)
    return equation
