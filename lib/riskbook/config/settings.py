"""The settings, their defaults under each budget, and override resolution."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from riskbook.config.search_spaces import SEARCH_SPACES
from riskbook.errors import UserError, suggest_name

PIPELINES = (
    "none",
    "simple",
    "simple_norm_balance",
    "missforest",
    "missforest_norm",
    "missforest_norm_balance",
    "custom",
)
MODELS = ("logistic", "knn", "svm", "random_forest", "extra_trees", "lightgbm", "catboost", "xgboost", "tabpfn")
FORESTS = ("random_forest", "extra_trees")
BOOSTERS = ("lightgbm", "catboost", "xgboost")

MissingData = Literal["multiple_imputation", "indicator", "complete_case"]
MISSING_DATA_METHODS = get_args(MissingData)

DEFAULT_BUDGET = "quick"
BUDGETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "candidates": 2,
        "folds": 3,
        "max_trees": 20,
        "missforest_trees": 5,
        "missforest_sweeps": 1,
        "tabpfn_members": 1,
        "repeated_splits": 3,
        "bootstraps": 200,
        "shap_rows": 30,
        "nested_folds": 2,
        "instability_refits": 2,
        "equation_refits": 5,
        "svg": False,
    },
    "quick": {},
    "paper": {
        "candidates": 50,
        "folds": 10,
        "missforest_trees": 100,
        "missforest_sweeps": 5,
        "mice_imputations": 5,
        "tabpfn_members": 8,
        "tabpfn_pipelines": PIPELINES,
        "repeated_splits": 200,
        "bootstraps": 2000,
        "shap_rows": 2000,
        "nested_folds": 10,
        "nested_grid": True,
        "instability_refits": 100,
        "equation_refits": 500,
    },
}


def _require_known(name: Any, choices: Mapping[str, Any] | tuple[str, ...], description: str) -> None:
    if name not in choices:
        raise ValueError(
            f"'{name}' is not {description}.{suggest_name(str(name), choices)} Choose from {', '.join(choices)}"
        )


def _make_subset_validator(choices: tuple[str, ...], description: str) -> BeforeValidator:
    """Return a validator that accepts one or more of `choices`, and returns them in the order of `choices`."""

    def validate_subset(value: Any) -> tuple[str, ...]:
        names = list(value) if isinstance(value, list | tuple) else [value]
        for name in names or [""]:
            _require_known(name, choices, description)
        return tuple(name for name in choices if name in names)

    return BeforeValidator(validate_subset)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("It should be a number")
    return value


def _require_ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("A range is written [low, high]")
    return bounds


def _parse_choice(value: Any) -> Any:
    # PyYAML parses 1e-3 and none as strings.
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return None if value.casefold() == "none" else value


Integer = Annotated[int, BeforeValidator(_reject_boolean)]
PositiveInteger = Annotated[Integer, Field(ge=1)]
Proportion = Annotated[float, Field(gt=0, lt=1)]
Pipelines = Annotated[tuple[str, ...], _make_subset_validator(PIPELINES, "a pipeline")]
Range = Annotated[
    dict[
        Literal["uniform", "log_uniform", "integers"],
        Annotated[tuple[float, float], AfterValidator(_require_ascending)],
    ],
    Field(min_length=1, max_length=1),
]
Choices = Annotated[list[Annotated[Any, BeforeValidator(_parse_choice)]], Field(min_length=1)]


class Settings(BaseModel):
    """The defaults are those of the `quick` budget. docs/settings.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    budget: str = DEFAULT_BUDGET
    seed: Annotated[Integer, Field(ge=0, lt=2**30)] = 42
    folds: Annotated[Integer, Field(ge=2)] = 5
    candidates: PositiveInteger = 10
    search: Literal["racing", "exhaustive"] = "racing"
    search_rows: Annotated[Integer, Field(ge=100)] = 5000
    pipelines: Pipelines = PIPELINES
    models: Annotated[tuple[str, ...], _make_subset_validator(MODELS, "a model")] = MODELS
    spaces: dict[str, dict[str, Range | Choices]] = {}
    max_trees: PositiveInteger | None = None
    imputer: Literal["published", "package"] = "published"
    missforest_trees: PositiveInteger = 30
    missforest_sweeps: PositiveInteger = 3
    deletion_gaps: PositiveInteger = 2
    mice_imputations: PositiveInteger = 2
    tabpfn_weights: str = "v2"
    tabpfn_members: PositiveInteger = 1
    tabpfn_pipelines: Pipelines = ("none", "custom")
    alpha: Proportion = 0.1
    repeated_splits: Annotated[Integer, Field(ge=2)] = 20
    bootstraps: Annotated[Integer, Field(ge=100)] = 1000
    shap_rows: Annotated[Integer, Field(ge=10)] = 400
    threshold: Proportion | None = None
    thresholds: Annotated[tuple[Proportion, Proportion], AfterValidator(_require_ascending)] | None = None
    primary: Literal["equation", "stack"] = "equation"
    update: Literal["none", "intercept", "recalibration", "refit"] | None = None
    max_predictors: PositiveInteger | None = None
    missing_data: MissingData = "multiple_imputation"
    imputations: Annotated[Integer, Field(ge=2, le=100)] = 10
    equation_refits: Annotated[Integer, Field(ge=2)] = 100
    expected_auc: Annotated[float, Field(gt=0.5, lt=0.99)] | None = None
    nested_folds: Annotated[Integer, Field(ge=2)] = 5
    nested_grid: bool = False
    instability_refits: Annotated[Integer, Field(ge=2)] = 15
    svg: bool = True

    @field_validator("spaces")
    @classmethod
    def _validate_spaces(cls, spaces: dict[str, Any]) -> dict[str, Any]:
        for model, space in spaces.items():
            _require_known(model, SEARCH_SPACES, "a tuned model")
            for parameter, values in space.items():
                _require_known(parameter, SEARCH_SPACES[model], f"searched for {model}")
                if isinstance(values, dict) and min(values.get("log_uniform", [1])) <= 0:
                    raise ValueError("A log_uniform range must lie above 0")
        return spaces


def resolve_settings(*layers: Mapping[str, Any]) -> Settings:
    """Merge `layers` of overrides, lowest precedence first, over the defaults of the budget that they select."""
    overrides = {name: value for layer in layers for name, value in layer.items()}
    for name in overrides:
        if name not in Settings.model_fields:
            raise UserError(
                f"There is no setting '{name}'.{suggest_name(str(name), Settings.model_fields)}",
                f"The settings are {', '.join(Settings.model_fields)}.",
            )
    try:
        budget = str(overrides.get("budget", DEFAULT_BUDGET))
        _require_known(budget, BUDGETS, "a budget")
        return Settings(**BUDGETS[budget] | overrides)
    except ValidationError as error:
        first_error = error.errors()[0]
        name, cause = str(first_error["loc"][0]), first_error["msg"].removeprefix("Value error, ")
        raise UserError(f"The setting '{name}' cannot be {overrides[name]!r}. {cause}.") from None
    except ValueError as error:
        raise UserError(f"{error}.") from None


def parse_setting_value(name: str, value: Any) -> Any:
    """Parse a string `value` as YAML, because the command line and papermill pass lists and booleans as strings."""
    if not isinstance(value, str):
        return value
    try:
        return yaml.safe_load(value)
    except yaml.YAMLError:
        raise UserError(f"Cannot read {value!r} as the value of '{name}'.", "Write a list as [a, b].") from None
