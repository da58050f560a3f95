"""The Python names and attributes that the documentation of commit 1fa0121 shows."""

from riskbook import EquationModel, RiskModel
from riskbook.cohort.simulate import simulate_cohort


def test_equation_model_keeps_its_documented_attributes():
    cohort = simulate_cohort("lymphedema", patients=200, seed=1)
    model = EquationModel(max_predictors=6, keep=["age"]).fit(cohort.predictors, cohort.outcome)
    assert "age" in model.predictors_ and "risk:" in model.equation_.as_text()
    assert model.predict_risk(cohort.predictors).shape == cohort.true_risk.shape
    assert set(cohort.true_drivers) == set(cohort.predictors)


def test_risk_model_keeps_its_documented_attributes():
    cohort, new = simulate_cohort("alnm", 120), simulate_cohort("alnm", 20, seed=1)
    model = RiskModel(folds=2, max_trees=5).fit(cohort.predictors, cohort.outcome)
    assert (model.predict(new.predictors) == (model.predict_risk(new.predictors) >= model.threshold_)).all()
    assert model.predict_set(new.predictors).shape == (20, 2)
    assert model.out_of_fold_risk_.shape == (120,) and len(model.weights_) > 1
