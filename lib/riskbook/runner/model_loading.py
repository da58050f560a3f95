"""Load a model for use from Python."""

import warnings
from pathlib import Path

from riskbook.model_selection.fitted_model import FittedModel
from riskbook.runner.stored_models import list_model_warnings, load_run_model


def load_model(path: str | Path, name: str = "risk_model") -> FittedModel:
    """Load a model as `riskbook predict` does. It warns if the model is stale, or is from simulated data or a smoke run.

    Parameters
    ----------
    path : str or Path
        An equation file, or the directory of a run or of a validation.
    name : str
        Which of a run's stored models to load.

    Returns
    -------
    FittedModel

    Examples
    --------
    >>> import pathlib, tempfile, pandas as pd, riskbook
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "equation.yaml")
    ...     _ = path.write_text("{predictors: {age: {}}, risk: logistic(-6 + 0.1 * age)}")
    ...     model = riskbook.load_model(path)
    >>> model.predict_risk(pd.DataFrame({"age": [60, 70]})).round(2).tolist()
    [0.5, 0.73]
    """
    model = load_run_model(Path(path), name)
    for message in list_model_warnings(Path(path), model).values():
        warnings.warn(message, stacklevel=2)
    return FittedModel(model)
