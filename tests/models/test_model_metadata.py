import pytest

from riskbook.models.equation import Equation
from riskbook.models.stored_model import ModelMetadata, StoredModel


@pytest.mark.parametrize("horizon", [{}, {"horizon": 5, "time_unit": "years"}])
@pytest.mark.parametrize("omitted_keys", [set(), {"predicts"}], ids=["current_file", "earlier_file"])
def test_event_name_excludes_the_horizon(horizon, omitted_keys):
    equation = Equation(predicts="relapse", predictors=["age"], risk="logistic(age)", **horizon)
    content = StoredModel.from_equation(equation).description.model_dump_json(exclude=omitted_keys)
    assert ModelMetadata.model_validate_json(content).predicts == "relapse"
