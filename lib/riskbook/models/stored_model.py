"""A model as data: metadata in JSON, and plain arrays. Loading one executes no code from its files.

An equation is stored wholly in its metadata. Other models need scikit-learn, which is imported only for them.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from riskbook.checks.input_validation import ValidatedInput, describe_missingness_shifts
from riskbook.checks.unseen_levels import get_observed_levels, mask_unlisted
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.follow_up import Horizon
from riskbook.cohort.new_data import Development
from riskbook.cohort.schema import Schema
from riskbook.cohort.transforms import list_lineage
from riskbook.config.study import Conventions, Study
from riskbook.errors import UserError
from riskbook.files import compute_digest, write_file_atomically, write_json
from riskbook.metrics.decision_rule import DecisionRule
from riskbook.metrics.predictions import get_risk_column
from riskbook.models.equation import Equation

if TYPE_CHECKING:
    from riskbook.models.sampling import Sample

FORMAT = 3


def _migrate_event_name(fields: dict[str, Any]) -> str:
    """Return `predicts` for a file that predates that key, and has only the event's class name with the horizon."""
    return fields["classes"][1].removesuffix(f" within {fields['horizon']}")


class ModelMetadata(BaseModel):
    """The content of NAME.json. docs/risk-model.md explains each field."""

    format: int = FORMAT
    name: str
    title: str
    simulated: bool
    classes: tuple[str, str]
    performance: dict[str, dict[str, float | None]]
    judged_by: str
    rule: DecisionRule
    equation: Equation | None = None
    estimator: dict[str, Any] = {}
    holds_rows: bool = False  # True if the method keeps training rows: an SVM, KNN or KNN imputation
    fit_hash: str
    arrays_hash: str = ""
    study: dict[str, Any]
    data_hash: str
    versions: dict[str, str] = {}
    horizon: Horizon | None = None
    predicts: str = Field(default_factory=_migrate_event_name)  # the event, without any horizon
    population_rate: float | None = None  # set if censoring or sampling makes it differ from the observed rate
    conventions: Conventions = Conventions()
    budget: str | None = None
    gap_shares: dict[str, float] = {}  # missing proportions in the recalibration cohort
    development: Schema

    @property
    def event_rate(self) -> float | None:
        """The event rate in the development data, or None if it is unknown."""
        schema = self.development
        return self.population_rate or (schema.events / schema.rows if schema.rows else None)

    @property
    def arrays_file(self) -> str:
        return f"{self.name}.rows.npz" if self.holds_rows else f"{self.name}.npz"


def compute_row_fingerprints(X: pd.DataFrame) -> np.ndarray:
    """Return a hash of each row's predictors. The hashes identify patients, so they are not saved with a model."""
    return pd.util.hash_pandas_object(X, index=False).to_numpy()


def read_verified_file(path: Path, expected_hash: str) -> bytes:
    """Return the content of `path`, or raise a `UserError` unless its digest is `expected_hash`."""
    if compute_digest(content := path.read_bytes() if path.is_file() else b"") != expected_hash:
        raise UserError(f"{path} is absent or has changed, so the model cannot be verified.", "Restore it.")
    return content


def _hash_equation(equation: Equation) -> str:
    return compute_digest(json.dumps([equation.terms, equation.risk, *equation.risk_at.items()]).encode())


@dataclass(frozen=True)
class StoredModel:
    """A fitted model as data, with its decision rule and a summary of its development cohort."""

    description: ModelMetadata
    content: bytes  # the content of the `.npz` file
    development_rows: np.ndarray | None = None  # from `compute_row_fingerprints`, if available
    unstorable_parts: tuple[str, ...] = ()  # what prevents saving it, such as a step that a notebook defines
    unstored_estimator: Any = None  # scores in place of `content`, if there are `unstorable_parts`

    @classmethod
    def from_cohort(
        cls,
        name: str,
        fitted: Any,
        patients: Sample,
        rule: DecisionRule,
        study: Study,
        cohort: Cohort,
        performance: pd.DataFrame,
        judged_by: str,
    ) -> Self:
        """Store `fitted`, an estimator or `Equation` fitted to `patients`. `performance` has a row for each metric."""
        sources = cohort.sources.reindex(patients.X.index)
        if isinstance(fitted, Equation):
            source_names = [name for name in list_lineage(study, fitted.used)[::-1] if name not in fitted.used]
            sources = sources.join(patients.X).filter(source_names)
            patients = replace(patients, X=patients.X[fitted.used])
        return cls.from_estimator(
            fitted,
            patients,
            Schema.from_frame(patients.X, sources, patients.y, patients.patient, cohort.get_label),
            name=name,
            title=study.title,
            simulated=study.simulated,
            classes=cohort.class_names,
            predicts=cohort.predicts if cohort.follow_up else cohort.class_names[1],
            performance=json.loads(performance.to_json(orient="index")),
            judged_by=judged_by,
            rule=rule,
            study=study.model_dump(
                mode="json", exclude={"path", "data", "simulate", "settings"}, exclude_defaults=True
            ),
            conventions=cohort.conventions,
            data_hash=study.compute_data_hash(),
            horizon=Horizon.from_study(study),
            population_rate=cohort.prevalence or (patients.event_rate if cohort.follow_up else None),
        )

    @classmethod
    def from_equation(cls, equation: Equation) -> Self:
        """Return a model for an equation file, which has little information on its development data."""
        return cls(
            ModelMetadata(
                name="risk_model",
                title=equation.title,
                simulated=equation.simulated,
                classes=("no event", equation.event),
                predicts=equation.predicts,
                performance={},
                judged_by="",
                rule=DecisionRule(threshold=equation.threshold),
                equation=equation,
                fit_hash=_hash_equation(equation),
                study=equation.get_study_keys(),
                conventions=equation.get_conventions(),
                data_hash="",
                budget="smoke" if equation.smoke_run else None,
                horizon=equation.prediction_horizon,
                development=equation.to_schema(),
            ),
            b"",
        )

    def replace_equation(self, equation: Equation) -> Self:
        """Return a copy that scores with `equation`, whose predictors are a subset of this model's."""
        columns = self.schema.columns
        used = {name: columns.pop(name) for name in equation.used}
        schema = self.schema.model_copy(update={"predictors": used, "sources": columns})
        return type(self)(self.description, b"").replace_metadata(
            equation=equation,
            development=schema,
            fit_hash=_hash_equation(equation),
            rule=DecisionRule(threshold=equation.threshold),
            estimator={},
            holds_rows=False,
            arrays_hash="",
        )

    @classmethod
    def from_estimator(cls, fitted: Any, patients: Sample, schema: Schema, **metadata: Any) -> Self:
        """Serialise `fitted`. `metadata` has the remaining fields of `ModelMetadata`."""
        if isinstance(fitted, Equation):
            description = ModelMetadata(
                **metadata, equation=fitted, fit_hash=_hash_equation(fitted), development=schema
            )
            return cls(description, b"", compute_row_fingerprints(patients.X))
        from riskbook.models.recipes import UnstorableError
        from riskbook.models.serialization import serialize_estimator

        try:
            content, fields = serialize_estimator(fitted, patients, schema)
        except UnstorableError as error:
            description = ModelMetadata.model_validate({"fit_hash": patients.key, "development": schema} | metadata)
            return cls(description, b"", compute_row_fingerprints(patients.X), (error.part,), fitted)
        return cls(
            ModelMetadata(**fields | metadata, development=schema), content, compute_row_fingerprints(patients.X)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields without the cached estimator."""
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def replace_metadata(self, **changes: Any) -> Self:
        return replace(self, description=self.description.model_copy(update=changes))

    @property
    def rule(self) -> DecisionRule:
        return self.description.rule

    @property
    def horizons(self) -> list[float]:
        """The times by which the model gives a risk, the primary one first."""
        horizon, equation = self.description.horizon, self.description.equation
        return [horizon.time, *(equation.risk_at if equation else ())] if horizon else []

    @property
    def schema(self) -> Schema:
        return self.description.development

    @property
    def development(self) -> Development:
        metadata = self.description
        development = Development(metadata.study, metadata.conventions, metadata.data_hash, self.schema)
        if not (equation := metadata.equation):
            return development
        predictors, has_study = equation.all_predictors, bool(self.schema.rows)
        return replace(
            development,
            formulas=tuple(equation.formulas.values()),
            declared=equation.to_schema().columns,
            units={name: predictor.unit for name, predictor in equation.predictors.items()},
            joined={name: predictors[name].joined for name in equation.used if predictors[name].joined},
            withheld={
                name: predictor.withheld
                for name, predictor in predictors.items()
                if predictor.withheld and not has_study
            },
            imputes_unseen_levels=has_study or equation.unseen_levels == "missing",
        )

    @property
    def identity(self) -> str:
        """A hash that changes whenever a risk, a decision or a prediction set could."""
        return compute_digest(self.description.fit_hash.encode(), self.rule.model_dump_json().encode())[:8]

    @cached_property
    def _fitted(self) -> Any:
        if self.description.equation or self.unstorable_parts:
            return self.description.equation or self.unstored_estimator
        from riskbook.models.serialization import deserialize_estimator

        return deserialize_estimator(self.content, self.description)

    @property
    def can_match_rows(self) -> bool:
        """False without `development_rows`, or if duplicates are so frequent that a match is uninformative."""
        row_hashes = self.development_rows
        return row_hashes is not None and len(np.unique(row_hashes)) > 0.95 * len(row_hashes)

    def count_development_rows(self, X: pd.DataFrame) -> int:
        """Return the number of rows of `X` that equal a development row, or 0 if chance explains that number."""
        if (row_hashes := self.development_rows) is None or not self.can_match_rows:
            return 0
        match_count = int(np.isin(compute_row_fingerprints(X), row_hashes).sum())
        expected_count = len(X) * pd.Series(row_hashes).duplicated(keep=False).mean()
        return match_count if match_count > expected_count + 4 * np.sqrt(expected_count) else 0

    def predict_base_risk(self, X: pd.DataFrame) -> np.ndarray:
        if not self.description.equation:  # as `RiskModel` does before its stack
            text_columns = {name: column for name, column in self.schema.predictors.items() if not column.is_number}
            X = mask_unlisted(X, {name: get_observed_levels(column) for name, column in text_columns.items()})
        return self._fitted.predict_proba(X)[:, 1]

    def score_rows(self, X: pd.DataFrame) -> pd.DataFrame:
        scores, equation = self.rule.apply(self.predict_base_risk(X)), self.description.equation
        return scores.assign(**equation.predict_further_risks(X)) if equation else scores

    def score_validated_input(self, validated_input: ValidatedInput, index: pd.Index) -> pd.DataFrame:
        """Score a table's rows, for `predict`, `validate` and `compare_with`. `index` has their row numbers.

        The result has only the rows that get a risk.
        """
        if not validated_input.scorable.any():
            return self.rule.apply(np.zeros(1)).assign(**dict.fromkeys(map(get_risk_column, self.horizons[1:]), 0.0))[
                :0
            ]
        X = validated_input.model_input.set_axis(index)[validated_input.scorable]
        return self.score_rows(X).set_axis(X.index).dropna(subset="risk")

    def predict_interval(self, validated_input: ValidatedInput, index: pd.Index) -> pd.DataFrame | None:
        """Return `low` and `high` for the scorable rows, as `score_validated_input` does, or None without an interval."""
        if not ((equation := self.description.equation) and equation.interval):
            return None
        return equation.predict_interval(validated_input.model_input.set_axis(index)[validated_input.scorable])

    @property
    def imputes_missing_values(self) -> bool:
        """True if a missing value carries no risk of its own, so that it may be more or less common than in development."""
        if equation := self.description.equation:
            return equation.imputes_missing_values
        return self.description.estimator.get("parameters", {}).get("missing_data", "indicator") != "indicator"

    def describe_missingness_shifts(self, X: pd.DataFrame) -> dict[str, str]:
        """Return a sentence for each predictor whose missing values would bias the risks of the rows in `X`."""
        return (
            {}
            if self.imputes_missing_values
            else describe_missingness_shifts(X, self.schema, self.description.gap_shares)
        )

    def save(self, directory: Path) -> None:
        if self.unstorable_parts:
            from riskbook.models.recipes import UnstorableError

            raise UnstorableError(self.unstorable_parts[0])
        if self.content:
            write_file_atomically(directory / self.description.arrays_file, self.content, private=True)
        write_json(directory / f"{self.description.name}.json", self.description.model_dump(mode="json"))
