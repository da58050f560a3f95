import json

import numpy as np
import pandas as pd
import pytest

from riskbook.cli.check import check_study
from riskbook.cli.predict import predict_to_file
from riskbook.cli.validate import run_validation
from riskbook.errors import UserError
from riskbook.metrics.intervals import Bootstrap
from riskbook.metrics.performance import compute_performance
from riskbook.model_selection.external_validation import read_external_cohort
from riskbook.runner.stored_models import load_run_model

# McLernon et al., Ann Intern Med 2023.
ROTTERDAM_EQUATION = """\
title: Rotterdam
horizon: 5
predictors:
  nodes: {label: Positive nodes, range: [0, 34]}
  size: {levels: ["<=20", "20-50", ">50"], unit: mm}
  grade:
terms:
  n: min(nodes, 19)
  bend: (n ** 3 - 9/8 * max(n - 1, 0) ** 3 + 1/8 * max(n - 9, 0) ** 3) / 81
  lp: 0.34184 * (size == "20-50") + 0.57355 * (size == ">50") + 0.30397 * n - 0.81117 * bend + 0.36171 * (grade == 3)
risk: 1 - 0.8038 ** exp(lp)
"""
PATIENTS_CSV = "nodes,size,grade\n0,<=20,2\n1,>50,3\n,20-50,2\n"


@pytest.fixture
def predict_with_equation(tmp_path):
    def run_predict(equation, table=PATIENTS_CSV, **options):
        (tmp_path / "model.yaml").write_text(equation)
        (tmp_path / "new.csv").write_text(table)
        predict_to_file(tmp_path / "model.yaml", tmp_path / "new.csv", tmp_path / "out.csv", **options)
        return pd.read_csv(tmp_path / "out.csv")

    return run_predict


def test_regression_equation_outputs_risks_and_horizon(predict_with_equation, capsys):
    result = predict_with_equation(ROTTERDAM_EQUATION + "time_unit: years\n", explain=True)
    expected_second_risk = 1 - 0.8038 ** np.exp(0.57355 + 0.30397 - 0.81117 / 81 + 0.36171)
    assert list(result["risk"]) == pytest.approx([0.1962, expected_second_risk, np.nan], nan_ok=True)
    assert list(result) == ["row", "risk", "horizon", "notes", "reasons"] and set(result["horizon"]) == {"5 years"}
    assert "needs a value that is blank: nodes" in result["notes"][2] and "within 5 years" in capsys.readouterr().out


def test_points_table_and_risk_column_equations_are_scored(predict_with_equation):
    points = "predictors: [nodes, grade]\nterms: {points: (nodes > 0) + 2 * (grade == 3)}\nthreshold: 0.2\n"
    result = predict_with_equation(points + "risk: 0.05 if points == 0 else 0.1 if points < 3 else 0.4\n")
    assert list(result["risk"][:2]) == [0.05, 0.4] and list(result["decision"].fillna("")) == ["non-event", "event", ""]
    assert list(predict_with_equation("predictors: [risk]\nrisk: risk / 100\n", "id,risk\na,12%\nb,50%\n")["risk"]) == [
        0.12,
        0.5,
    ]
    with pytest.raises(UserError, match=r"a risk of 12 in row 3.*Divide a percentage"):
        predict_with_equation("predictors: [risk]\nrisk: risk\n", "id,risk\na,0\nb,12\n")


def test_levels_that_differ_only_in_case_are_distinct(predict_with_equation):
    equation = "predictors: {g: {levels: [AA, Aa, aa, NA]}}\n"
    equation += 'risk: 0.1 + 0.1 * (g == "Aa") + 0.2 * (g == "aa") + 0.3 * (g == "NA")\n'
    assert list(predict_with_equation(equation, "id,g\n1,aa\n2,AA\n3,Aa\n4,NA\n")["risk"]) == [0.3, 0.1, 0.2, 0.4]


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ("min(nodes", "min(node", r"line 8.*'node'.*Did you mean 'nodes'"),
        ("n ** 3 -", "n ^ 3 -", r"line 9.*Write a power as"),
        ('== ">50"', '== ">5"', r"line 10.*no level '>5'"),
        ("exp(lp)", "exp(lp", r"line 11.*ends too soon"),
        ("unit: mm", "units: mm", r"line 5.*Did you mean 'unit'"),
        ("[0, 34]", "[34, 0]", r"line 4.*\[low, high\]"),
        ("horizon: 5", "horizon: five", r"line 2.*horizon"),
        ("  bend:", "  n:", r"line 9.*given twice"),
        ("exp(lp)", "__import__(lp)", r"line 11.*no function"),
    ],
)
def test_equation_error_reports_its_line_number(predict_with_equation, valid_text, invalid_text, message):
    with pytest.raises(UserError, match=message):
        predict_with_equation(ROTTERDAM_EQUATION.replace(valid_text, invalid_text))


def test_rotterdam_equation_reproduces_published_metrics(real_cohorts, tmp_path):
    def compute_metrics(horizon):
        (tmp_path / "model.yaml").write_text(ROTTERDAM_EQUATION.replace("horizon: 5", f"horizon: {horizon}"))
        (tmp_path / "gbsg.yaml").write_text(f"data: {real_cohorts}/gbsg.csv\noutcome: recurred_or_died\ntime: years\n")
        cohort = read_external_cohort(tmp_path / "gbsg.yaml", load_run_model(tmp_path / "model.yaml"), {})
        return compute_performance(cohort.sample.to_predictions_frame().join(cohort.scores), Bootstrap(100, 0))[
            "estimate"
        ]

    assert compute_metrics(5)[["observed_over_expected", "cox_slope"]].round(4).tolist() == [1.0174, 1.0562]
    assert compute_metrics(4.99)[["auc", "brier", "scaled_brier"]].round(3).tolist() == [0.677, 0.225, 0.101]


@pytest.fixture
def write_external_study(followed, tmp_path):
    sample, _ = followed(1500, 1, competing=0.05)
    status = np.select([sample.y == 1, sample.follow_up["competing"]], ["relapse", "died"], "well")
    sample.X.assign(months=12 * sample.follow_up["time"], status=status).to_csv(tmp_path / "t.csv", index=False)
    equation = "horizon: 5\ntime_unit: years\npredictors: [a, b]\nrisk: logistic(0.8 * a + 0.6 * b + 0.3)\n"
    (tmp_path / "model.yaml").write_text(equation)

    def write_study(keys):
        (tmp_path / "t.yaml").write_text(f"data: t.csv\noutcome: status\nevent: relapse\n{keys}\n")
        return tmp_path / "t.yaml"

    return write_study


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("competing: died\ntime: months\nhorizon: 36", "within 5 years, and the cohort's horizon is 36 months"),
        ("competing: died\ntime: months\nhorizon: 5", "within 5 years, and the cohort's horizon is 5 months"),
        ("non_event: [well, died]", "no follow-up time"),
    ],
)
def test_mismatched_horizon_raises(write_external_study, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        run_validation(tmp_path / "model.yaml", write_external_study(keys), tmp_path / "out")
    with pytest.raises(UserError, match=message):
        check_study(
            str(write_external_study(f"{keys}\nbook: model\npredictors: [a]\ncompare_with: model.yaml")), as_json=False
        )
    with pytest.raises(UserError, match=r"(?s)which column holds the outcome.*time: COLUMN"):
        run_validation(tmp_path / "model.yaml", tmp_path / "t.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_overpredicting_equation_gets_an_intercept_update(write_external_study, followed, load_risk_function, tmp_path):
    study = write_external_study("time: months\nhorizon: 60\ncompeting: died\ntitle: Ours\nsettings: {budget: smoke}")
    output_directory = tmp_path / "out"
    run_validation(tmp_path / "model.yaml", study, output_directory)
    summary, paper = (
        json.loads((output_directory / "summary.json").read_text()),
        (output_directory / "paper.html").read_text(),
    )
    assert summary["title"] == "Ours" and summary["performance"]["observed_over_expected"]["high"] < 0.7
    assert (
        "The model with a new intercept is in model/equation" in paper
        and "No chapter gives" not in paper
        and (output_directory / "manuscript.docx").is_file()
    )
    for model in (output_directory, output_directory / "model" / "equation.yaml"):
        predict_to_file(model, tmp_path / "t.csv", tmp_path / "risks.csv")
        risk, (sample, true_risks) = pd.read_csv(tmp_path / "risks.csv")["risk"], followed(1500, 1, competing=0.05)
        assert risk.mean() == pytest.approx(true_risks.mean(), abs=0.03)
        compute_calculator_risk = load_risk_function((output_directory / "model" / "calculator.html").read_text())
        assert compute_calculator_risk(sample.X.iloc[0].to_dict()) == pytest.approx(risk[0], abs=1e-9)
