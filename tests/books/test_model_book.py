import json
import re
import shutil
from types import SimpleNamespace

import docx
import jupytext
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from riskbook.cli.edit import copy_notebook
from riskbook.cli.predict import predict_to_file
from riskbook.cli.run import run_study
from riskbook.errors import UserError

pytestmark = pytest.mark.slow
HOSTILE = "</script><b>$x$"
STUDY = f"""\
book: model
title: Ours {HOSTILE}
data: t.csv
outcome: died
id: patient
predictors: [age, bmi, sex, "Hb (g/dL)", noise]
recode: {{sex: {{female: [F, MARKER-TYPO], male: M}}}}
derive: {{bmi: kg / (cm / 100) ** 2}}
missing: {{"Hb (g/dL)": [999]}}
labels: {{age: {{name: "{HOSTILE}", unit: years}}, sex: {{levels: {{male: "=man"}}}}}}
centre: site
keep: [bmi, sex, "Hb (g/dL)"]
added: [age]
subgroups: [sex]
compare_with: [score, theirs.yaml]
settings: {{budget: smoke, max_predictors: 4, threshold: 0.3, thresholds: [0.1, 0.5]}}
"""


def simulate_table(patients, seed):
    generator = np.random.default_rng(seed)
    normal = {"age": (60, 10), "kg": (75, 12), "cm": (170, 9), "Hb (g/dL)": (13, 2), "noise": (0, 1)}
    table = pd.DataFrame({name: generator.normal(*shape, patients).round(1) for name, shape in normal.items()})
    table["sex"], table["site"] = generator.choice(["F", "M"], patients), generator.choice(list("ABC"), patients)
    linear = -1 + (table["age"] - 60) / 9 + (table["kg"] - 75) / 25 + 0.6 * (table["sex"] == "M")
    table["died"], table["score"] = (
        (generator.random(patients) < expit(linear)) * 1,
        (table["kg"] // 10).mask(table.index % 4 == 0),
    )
    table["Hb (g/dL)"] = table["Hb (g/dL)"].mask(generator.random(patients) < 0.2, 999)
    return table.assign(
        patient=[f"MARKER-{seed}-{row}" for row in range(patients)], kg=table["kg"].mask(table.index % 9 == 0)
    )


def run_model_book(home, table, study):
    table.to_csv(home / "t.csv", index=False)
    (home / "study.yaml").write_text(study, "utf-8")
    out = run_study(home / "study.yaml", home / "out").parent
    paragraphs = [one.text for one in docx.Document(out / "manuscript.docx").paragraphs]
    abstract = " ".join(paragraphs[paragraphs.index("Abstract") + 1 : paragraphs.index("Introduction")])
    # Without the code, and without the encoded figures and downloads, in which any short word turns up by chance.
    paper = re.sub(r'(?s)<details.*?</details>|;base64,[^"]*', "", (out / "paper.html").read_text("utf-8"))
    summary = json.loads((out / "summary.json").read_text("utf-8"))
    return SimpleNamespace(home=home, out=out, summary=summary, paper=paper, abstract=abstract, paragraphs=paragraphs)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    home, table = tmp_path_factory.mktemp("ours"), simulate_table(700, 1)
    table.loc[0, "sex"] = "MARKER-TYPO"
    (home / "theirs.yaml").write_text("title: Their rule\npredictors: [age]\nrisk: logistic((age - 60) / 9 + 1)\n")
    return run_model_book(home, table, STUDY)


def test_the_abstract_answers_the_users_question_alone(ours):
    model = ours.summary["model"]
    assert (ours.summary["book"], model["primary"], model["judged_by"]) == ("model", "equation", "centres")
    assert set(model["predictors"]) == {"age", "bmi", "sex", "Hb (g/dL)"} and "f1" not in model["performance"]
    said = [
        "to predict [Author: name of the outcome]",
        "pooled AUC",
        "slope",
        "In the 525 patients whom both scored",
        "improved discrimination",
    ]
    said += ["lower log loss than Their rule", "likelihood-ratio test"]
    assert all(words in ours.abstract for words in said) and len(ours.abstract.split()) <= 350
    assert len(" ".join(ours.paragraphs[: ours.paragraphs.index("References")]).split()) <= 3500
    assert not re.findall(
        r"[Ll]ymph|CCIRM|SMOTE|\bF1\b|No chapter gives|Follow-up</h3>", ours.paper + " ".join(ours.paragraphs)
    )
    assert "Their rule had a calibration-in-the-large of −1." in ours.paper and "Debray TPA" in " ".join(
        ours.paragraphs
    )


def test_the_model_book_matches_its_snapshot(ours, assert_snapshot):
    assert_snapshot("model_book", ours.out)


def test_the_run_the_file_the_calculator_and_the_example_agree(ours, load_risk_function, tmp_path):
    example = pd.read_csv(ours.out / "tables" / "worked_example.csv", dtype=str)
    invented = example.dropna(subset="column").set_index("column")["value"].drop("bmi").replace("'=man", "M")
    new = pd.concat([invented.to_frame().T, simulate_table(60, 2)[invented.index]], ignore_index=True)
    new.to_csv(tmp_path / "new.csv", index=False)
    shutil.copy(ours.out / "model" / "equation.yaml", tmp_path)
    for name, model in {"run": ours.out, "file": tmp_path / "equation.yaml"}.items():
        predict_to_file(model, tmp_path / "new.csv", tmp_path / f"{name}.csv")
    by_run, by_file = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("run", "file"))
    assert by_run["risk"].notna().all() and list(by_run["decision"] == "event") == list(by_run["risk"] >= 0.3)
    assert list(by_file["risk"]) == list(by_run["risk"])
    assert float(example["result"].iloc[-1]) == pytest.approx(by_run["risk"][0], abs=1e-9)
    typed = pd.read_csv(tmp_path / "new.csv").replace({999: np.nan, "F": "female", "M": "male"})
    on_the_page = load_risk_function((ours.out / "model" / "calculator.html").read_text("utf-8"))
    assert list(map(on_the_page, typed.to_dict("records"))) == pytest.approx(list(by_run["risk"]), abs=1e-9)


def test_the_printed_card_gives_its_files_risks(ours, tmp_path):
    lines, risks = (pd.read_csv(ours.out / "tables" / f"points_{name}.csv") for name in ("card", "risks"))
    lowest = {"age": 20, "bmi": 10, "Hb (g/dL)": 4, "sex": "female"}
    pd.DataFrame([lowest]).to_csv(tmp_path / "new.csv", index=False)
    predict_to_file(ours.out / "model" / "points.yaml", tmp_path / "new.csv", tmp_path / "out.csv")
    total = lines[lines["value"].str.match("under|female|.*or less")]["points"].sum()
    assert pd.read_csv(tmp_path / "out.csv")["risk"][0] == pytest.approx(risks["risk"][total])


def test_shared_files_have_no_patient_data_and_escape_text(ours, hash_published_files):
    for name in hash_published_files(ours.out):
        assert not any(secret in (ours.out / name).read_bytes() for secret in (b"MARKER", bytes(ours.home))), name
    assert HOSTILE not in ours.paper + (ours.out / "model" / "calculator.html").read_text("utf-8")


def test_a_shared_chapter_runs_interactively_and_can_be_edited(ours, monkeypatch, capsys):
    monkeypatch.chdir(ours.out / "notebooks")
    exec("\n".join(cell.source for cell in jupytext.read("06_reporting.ipynb").cells if cell.cell_type == "code"), {})
    again = ours.out / "private" / "scratch" / "tables" / "tripod_ai.csv"
    assert again.read_bytes() == (ours.out / "tables" / "tripod_ai.csv").read_bytes()
    copy_notebook(str(ours.home), "reporting")
    run_study(ours.home, ours.out)
    assert (
        ours.home / "notebooks" / "model" / "06_reporting.py"
    ).is_file() and "Nothing to run" in capsys.readouterr().out
    with pytest.raises(UserError, match="holds this study's model book"):
        run_study(ours.home, ours.out, book="compendium")


def test_on_noise_the_stack_does_not_beat_the_null_model_and_has_no_threshold(tmp_path):
    table = simulate_table(400, 3).assign(died=simulate_table(400, 4)["died"])
    study = "book: model\ndata: t.csv\noutcome: died\npredictors: [age, cm, noise]\nprevalence: 2%\n"
    noise = run_model_book(tmp_path, table, study + "settings: {budget: smoke, primary: stack}\n")
    assert "is of no use" in noise.abstract and "of no use" in (noise.out / "model" / "calculator.html").read_text(
        "utf-8"
    )
    assert (
        noise.summary["model"]["judged_by"] == "nested" and "sensitivity" not in noise.summary["model"]["performance"]
    )
    predict_to_file(noise.out, tmp_path / "t.csv", tmp_path / "risks.csv")
    result = pd.read_csv(tmp_path / "risks.csv")
    assert list(result) == ["row", "risk", "notes"] and result["risk"].mean() == pytest.approx(0.02, abs=0.005)


def test_a_time_to_event_with_held_out_rows(followed, tmp_path):
    sample, truth = followed(1200, 5, competing=0.1)
    status = np.select([sample.y == 1, sample.follow_up["competing"]], [1, 2], 0)
    table = sample.X.assign(years=sample.follow_up["time"], status=status, site=np.resize(list("AAB"), 1200))
    study = (
        "book: model\ndata: t.csv\noutcome: status\nevent: 1\ncompeting: 2\ntime: years\nhorizon: 5\npredictors: all\n"
    )
    timed = run_model_book(tmp_path, table, study + "split: {by: site, test: B}\nsettings: {budget: smoke}\n")
    assert "[Author: name of the outcome] within 5 years" in timed.abstract and "Fine–Gray" in timed.abstract
    assert (
        timed.summary["model"]["judged_by"] == "held-out"
        and timed.summary["model"]["performance"]["harrell_c"]["low"] > 0.55
    )
    assert "No chapter gives" not in timed.paper and "within 5 years" in (
        timed.out / "model" / "calculator.html"
    ).read_text("utf-8")
    predict_to_file(timed.out, tmp_path / "t.csv", tmp_path / "risks.csv")
    assert pd.read_csv(tmp_path / "risks.csv")["risk"].mean() == pytest.approx(truth.mean(), abs=0.03)
