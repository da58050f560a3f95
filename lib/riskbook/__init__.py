"""An executable paper for clinical risk prediction from small, incomplete, imbalanced tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskbook.datasets.loading import load_cohort
    from riskbook.model_selection.evaluation import compare_models, cross_validate_risk, evaluate_predictions
    from riskbook.model_selection.fitted_model import FittedModel, fit_model, validate_model
    from riskbook.model_selection.result import ValidationResult
    from riskbook.models.equation_model import EquationModel
    from riskbook.models.risk_model import RiskModel
    from riskbook.runner.model_loading import load_model

_MODULES = {
    "EquationModel": "models.equation_model",
    "FittedModel": "model_selection.fitted_model",
    "RiskModel": "models.risk_model",
    "ValidationResult": "model_selection.result",
    "compare_models": "model_selection.evaluation",
    "cross_validate_risk": "model_selection.evaluation",
    "evaluate_predictions": "model_selection.evaluation",
    "fit_model": "model_selection.fitted_model",
    "load_cohort": "datasets.loading",
    "load_model": "runner.model_loading",
    "validate_model": "model_selection.fitted_model",
}
__all__ = [
    "EquationModel",
    "FittedModel",
    "RiskModel",
    "ValidationResult",
    "compare_models",
    "cross_validate_risk",
    "evaluate_predictions",
    "fit_model",
    "load_cohort",
    "load_model",
    "validate_model",
]


def __getattr__(name: str) -> Any:
    # Import on first use, so that commands start without numpy or scikit-learn.
    if name in _MODULES:
        return getattr(import_module(f"riskbook.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'riskbook' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
