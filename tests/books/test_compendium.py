"""One smoke run of the compendium on a table with unusual names, and the checks that need the real book."""

import html
import json
import pickle
import re
import shutil
import sys
import zipfile
from types import SimpleNamespace

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from riskbook.cli.predict import predict_to_file
from riskbook.cli.validate import run_validation
from riskbook.cohort.simulate import simulate_cohort
from riskbook.reporting.export.word_counts import count_abstract_words, count_main_text_words
from riskbook.resources import get_resource_directory
from riskbook.runner.book import Book

pytestmark = pytest.mark.slow

SPECIAL_NAMES = ["<script>alert(1)</script>", "$x_{$ **bold**", "=1+1", "Yaş [kg/m2]"]
STUDY = """
title: A <b>study</b> of $x$
data: cohort.csv
outcome: outcome
event: yes
id: patient
repeats: all
predictors: all
exclude: [note, doubled]
subgroups: [kind]
recode: {outcome: {yes: [yes, y]}}
derive: {doubled: score * 2}
reporting: {funding: "=A <i>grant</i>", setting: One clinic.}
compare_with: [score]
settings: {budget: smoke, svg: true, models: [logistic, extra_trees, lightgbm, catboost]}
"""
NOTEBOOKS = [f"{number:02}" for number in (*range(1, 13), 14, 15, 13, 0)]


@pytest.fixture(scope="module")
def smoke_run(tmp_path_factory, riskbook):
    directory, cohort = tmp_path_factory.mktemp("home"), simulate_cohort("lymphedema", 420, seed=3)
    drivers = sorted(cohort.true_drivers, key=cohort.true_drivers.get, reverse=True)
    table = cohort.predictors[drivers[:9]].rename(columns=dict(zip(drivers, SPECIAL_NAMES, strict=False)))
    table["kind"] = np.resize(["<i>a</i>", "=SUM(A1)", "$b$"], 420)
    table.loc[[5, 6, 7], "kind"] = "MARKER-RARE"
    table["score"] = cohort.predictors[drivers[9]]
    table["patient"] = [f"MARKER-ID-{row % 380}" for row in range(420)]
    table["note"] = [f"MARKER-NOTE-{row}" for row in range(420)]
    table.assign(outcome=np.where(cohort.outcome, "yes", "no")).to_csv(directory / "cohort.csv", index=False)
    (directory / "study.yaml").write_text(STUDY)
    return SimpleNamespace(
        directory=directory,
        out=directory / "out",
        command=riskbook("run", "study.yaml", "--out", "out", "--jobs", 2, cwd=directory).assert_success(),
    )


@pytest.fixture
def copy(smoke_run, tmp_path, call_main):
    directory = shutil.copytree(smoke_run.directory, tmp_path / "moved")

    def run_study(*options):
        return call_main("run", directory / "study.yaml", "--out", directory / "out", *options)

    return SimpleNamespace(directory=directory, out=directory / "out", run_study=run_study)


def read_artifact(out, name):
    return pickle.loads((out / "private" / "products" / f"{name}.pkl").read_bytes())


def test_run_writes_the_paper_summary_and_tables(smoke_run):
    assert smoke_run.command.executed_chapters == NOTEBOOKS
    assert smoke_run.command.out.splitlines()[-1].endswith("paper.html")
    summary = json.loads((smoke_run.out / "summary.json").read_text())
    assert (summary["rows"], summary["budget"], summary["missing_or_stale"]) == (420, "smoke", [])
    table = pd.read_csv(smoke_run.out / "tables" / "test_performance.csv")
    metrics = ["f1", "accuracy", "brier", "auc", "sensitivity", "specificity", "precision"]
    intervals = [f"{metric}_{end}" for metric in metrics for end in ("low", "high")]
    assert list(table) == ["pipeline", "model", "status", "n", "events", *metrics, "threshold", *intervals]
    assert len(table) == 28 and (table["auc"].notna() == (table["status"] == "ok")).all()
    selected = table.set_index(["pipeline", "model"]).loc[tuple(summary["selected"].values())]
    assert selected["auc"] == pytest.approx(summary["test"]["auc"]["estimate"])
    figures = list((smoke_run.out / "figures").iterdir())
    assert {path.stem for path in figures if path.suffix == ".png"} == {
        path.stem for path in figures if path.suffix == ".svg"
    }


def test_no_id_excluded_value_or_local_path_is_published(smoke_run, hash_published_files):
    for name in hash_published_files(smoke_run.out):
        content = (smoke_run.out / name).read_bytes()
        if name.endswith((".docx", ".xlsx")):
            with zipfile.ZipFile(smoke_run.out / name) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        for secret in (
            "MARKER-",
            str(smoke_run.directory),
            sys.prefix,
            str(get_resource_directory("notebooks").parent),
        ):
            assert secret.encode() not in content, (name, secret)


def test_row_level_results_are_private_and_have_the_study_ids(smoke_run):
    source = pd.read_csv(smoke_run.directory / "cohort.csv")
    for name in ("splits", "predictions", "ccirm", "risk_model"):
        table = pd.read_csv(smoke_run.out / "private" / "tables" / f"{name}.csv")
        assert list(table["id"]) == list(source["patient"][table["row"]])
        assert list(table["outcome"] == 1) == list(source["outcome"][table["row"]] == "yes")


@pytest.mark.parametrize("model", ["risk_model", "ccirm"])
def test_stored_model_gives_the_same_risk_for_one_row_a_batch_and_the_run(smoke_run, tmp_path, model):
    stored_predictions = pd.read_csv(smoke_run.out / "private" / "tables" / f"{model}.csv").set_index("row")
    source, row = pd.read_csv(smoke_run.directory / "cohort.csv"), stored_predictions.index[3]
    source.loc[[row]].to_csv(tmp_path / "one.csv", index=False)
    for data in (smoke_run.directory / "cohort.csv", tmp_path / "one.csv"):
        predict_to_file(smoke_run.out, data, tmp_path / f"{data.stem}.out.csv", model)
    batch, alone = (pd.read_csv(tmp_path / f"{name}.out.csv") for name in ("cohort", "one"))
    np.testing.assert_allclose(batch["risk"][stored_predictions.index], stored_predictions["risk"], atol=1e-9)
    assert list(batch["prediction_set"][stored_predictions.index]) == list(stored_predictions["prediction_set"])
    assert alone["risk"][0] == pytest.approx(stored_predictions["risk"][row], abs=1e-9)


def test_user_text_is_escaped(smoke_run):
    paper = (smoke_run.out / "paper.html").read_text()
    assert all(html.escape(name) in paper for name in [*SPECIAL_NAMES, "<i>a</i>"])
    assert "<script>alert" not in paper and "<b>study" not in paper and "<i>a" not in paper
    drawn = (smoke_run.out / "figures" / "shap_selected.svg").read_text()
    assert all(html.escape(name) in drawn for name in SPECIAL_NAMES)
    for path in (smoke_run.out / "tables").iterdir():
        assert not re.search(r'(^|,)"?[=@]', path.read_text(), re.M), path.name


def test_paper_is_complete_and_self_contained(smoke_run):
    paper = (smoke_run.out / "paper.html").read_text()
    anchors = re.findall(r' id="([^"]+)"', paper)
    assert len(anchors) == len(set(anchors))
    targets = re.findall(r'<[a-z]+ [^>]*?(?:href|src)="([^"]*)"', paper)
    assert all(target.startswith("data:") or target[1:] in anchors for target in targets)
    assert all(
        part in paper
        for part in ("Abstract", "Figure 9.1", "Table 8.2", '-12-2">12: Nested', "<math", "<details", "@media print")
    )
    assert "No chapter gives" not in paper and not re.search(
        r"\bnan\b", re.sub(r"<details.*?</details>|<[^>]+>", " ", paper, flags=re.S)
    )


def test_manuscript_has_the_methods_tables_and_author_sections(smoke_run):
    document = docx.Document(smoke_run.out / "manuscript.docx")
    text = "\n".join(paragraph.text for paragraph in document.paragraphs)
    for expected in (
        "A <b>study</b> of $x$",
        "2 random candidates by racing search over 3 folds",
        "Funding. =A <i>grant</i>",
    ):
        assert expected in text
    assert "One clinic." in text and "[Author: Who approved the study" in text and "smoke budget" in text
    captions = [paragraph.text.split(".")[0] for paragraph in document.paragraphs if paragraph.style.name == "Caption"]
    assert sorted(captions[:7]) == [*(f"Figure {n}" for n in range(1, 5)), *(f"Table {n}" for n in range(1, 4))]
    assert sorted(captions[7:]) == ["Figure S1", *(f"Table S{n}" for n in range(1, 8))]
    assert (len(document.inline_shapes), len(document.tables)) == (5, 10)
    nested = json.loads((smoke_run.out / "summary.json").read_text())["risk_model"]["nested"]["auc"]["estimate"]
    assert document.tables[2].cell(1, 1).text.startswith(f"{nested:.3f}")
    assert set(SPECIAL_NAMES) <= {cell.text for cell in document.tables[0].columns[0].cells}


def test_manuscript_is_within_the_word_limits(smoke_run):
    assert count_abstract_words(smoke_run.out / "manuscript.docx") <= 350
    assert count_main_text_words(smoke_run.out / "manuscript.docx") <= 3500


def test_conclusion_opens_with_each_study_claim_and_its_estimate(smoke_run):
    conclusion = re.search(r"<b>Conclusions.</b>(.*?)</p>", (smoke_run.out / "paper.html").read_text())[1]
    claims = pd.read_csv(smoke_run.out / "tables" / "claims.csv").set_index("name")
    for sentence, name in zip(html.unescape(conclusion).split(". "), ["custom_best", "ccirm_best"], strict=False):
        claim = claims.loc[name]
        assert claim["claim"] in sentence and f"{abs(claim['estimate']):.3f} (95% CI" in sentence


def test_workbook_has_every_table_and_no_formula(smoke_run):
    sheets = pd.read_excel(smoke_run.out / "tables.xlsx", sheet_name=None, engine="openpyxl")
    contents = sheets["Contents"].dropna().set_index("File")["Sheet"]
    assert set(contents.index) == {path.name for path in (smoke_run.out / "tables").iterdir()}
    saved = pd.read_csv(smoke_run.out / "tables" / "test_performance.csv")
    pd.testing.assert_frame_equal(sheets[contents["test_performance.csv"]], saved, check_dtype=False)
    cells = [cell for sheet in openpyxl.load_workbook(smoke_run.out / "tables.xlsx") for row in sheet for cell in row]
    assert "=1+1" in {cell.value for cell in cells} and "f" not in {cell.data_type for cell in cells}


def test_reporting_answer_refits_nothing_and_an_edited_manuscript_is_backed_up(copy):
    (copy.out / "manuscript.docx").write_bytes(b"my edits")
    (copy.directory / "study.yaml").write_text(STUDY.replace("reporting: {", "reporting: {ethics: Waived., "))
    command = copy.run_study().assert_success()
    assert command.new_fit_count == 0 and "13" in command.executed_chapters and "03" not in command.executed_chapters
    assert [path.read_bytes() for path in copy.out.glob("*-edited-*")] == [b"my edits"]
    assert "Ethics. Waived." in [paragraph.text for paragraph in docx.Document(copy.out / "manuscript.docx").paragraphs]


def test_edited_step_heading_and_base_learners_reach_the_paper_and_manuscript(copy, hash_published_files):
    before, book = hash_published_files(copy.out), Book()
    (copy.directory / "notebooks").mkdir()
    # The edits match only the library's keyword parameters and the Markdown heading marker.
    balancing, risk_model = book.find_notebook("04"), book.find_notebook("12")
    source = re.sub(r"k_neighbors=\d+", "k_neighbors=2", balancing.render_source())
    (copy.directory / "notebooks" / balancing.path.name).write_text(source)
    source = re.sub(r"^# ## ", "# ## It's mine: ", risk_model.render_source(), flags=re.M)
    source = re.sub(r"\bmembers=(\w+)", r'members={"mine": \1["ridge"]}', source)
    (copy.directory / "notebooks" / risk_model.path.name).write_text(source)
    assert "03" not in copy.run_study().assert_success().executed_chapters
    assert hash_published_files(copy.out)["tables/balancing_contrasts.csv"] != before["tables/balancing_contrasts.csv"]
    assert list(pd.read_csv(copy.out / "tables" / "synthetic_rows.csv")["smote_neighbours"]) == [2, 2]

    manuscript = "\n".join(paragraph.text for paragraph in docx.Document(copy.out / "manuscript.docx").paragraphs)
    paper = (copy.out / "paper.html").read_text()
    nested = json.loads((copy.out / "summary.json").read_text())["risk_model"]["nested"]["auc"]["estimate"]
    for text in (manuscript, html.unescape(re.sub(r"<details.*?</details>", "", paper, flags=re.S))):
        assert f"the risk model had an AUC of {nested:.2f}" in text
        assert "SMOTE with 2 neighbours" in text and "5 neighbours" not in text
        assert "has 1 base learner" in text and "One model, ridge logistic regression, was internally validated" in text
        assert not re.search(
            "seven base learners|7 base learners|took missing values as they were|linear splines|recipe was chosen",
            text,
        )
    assert '<a href="#section-12-2">12: It' in paper


def test_validation_on_development_rows_reports_the_overlap(smoke_run, tmp_path):
    pd.read_csv(smoke_run.directory / "cohort.csv").head(300).to_csv(tmp_path / "some.csv", index=False)
    run_validation(smoke_run.out, tmp_path / "some.csv", tmp_path / "out")
    assert "300 of these 300 rows equal a development row" in (tmp_path / "out" / "paper.html").read_text()


def test_test_rows_do_not_affect_fitting_or_selection(copy, smoke_run):
    test_rows = read_artifact(copy.out, "splits").query("part == 'test'")["row"].to_numpy()
    table, changed = pd.read_csv(copy.directory / "cohort.csv"), test_rows[::2]
    table.loc[changed, table.select_dtypes("number").columns] *= 1.5
    table.loc[changed[:5], "kind"], table.loc[changed[5:9], "kind"] = "unseen", None
    table.to_csv(copy.directory / "cohort.csv", index=False)
    assert copy.run_study("--only", "08").assert_success().executed_chapters == ["01", "02", "08"]
    copy.run_study("--only", "09").assert_success()
    for read in (
        lambda out: read_artifact(out, "held_out").get_predictions("test"),
        lambda out: read_artifact(out, "ccirm")["predictions"],
    ):
        old, new = read(smoke_run.out), read(copy.out)
        untouched = ~old["row"].isin(changed)
        pd.testing.assert_frame_equal(old[untouched], new[untouched])
        assert (old["risk"] != new["risk"]).any()


def test_tables_are_identical_for_any_jobs(copy, hash_published_files):
    before = hash_published_files(copy.out)
    shutil.rmtree(copy.out)
    copy.run_study("--only", "08", "--jobs", 1).assert_success()
    tables = {name: content for name, content in hash_published_files(copy.out).items() if name.startswith("tables/")}
    assert "tables/test_performance.csv" in tables and tables.items() <= before.items()
    assert "This chapter is missing" in (copy.out / "paper.html").read_text()


def test_flow_and_methods_report_recoded_and_derived_columns(smoke_run):
    assert "Deriving 'doubled'" in (smoke_run.out / "tables" / "flow.csv").read_text()
    methods = " ".join(paragraph.text for paragraph in docx.Document(smoke_run.out / "manuscript.docx").paragraphs)
    assert "'outcome' was recoded" in methods and "'doubled' was derived as score * 2" in methods


def test_predictions_note_a_smoke_run_and_a_stale_model(copy, capsys):
    def predict_notes():
        predict_to_file(copy.out, copy.directory / "cohort.csv", copy.directory / "risks.csv")
        return pd.read_csv(copy.directory / "risks.csv")["notes"]

    assert predict_notes().str.contains("smoke").all() and "stale" not in capsys.readouterr().out
    for old, new, reason in [
        ("svg: true", "alpha: 0.2, svg: true", "alpha was 0.1"),
        ("[note, ", "[kind, note, ", "study file"),
    ]:
        (copy.directory / "study.yaml").write_text(STUDY.replace(old, new))
        assert predict_notes().str.contains("stale").all() and reason in capsys.readouterr().out


def test_synthesis_reads_the_tables_of_a_real_run(smoke_run, call_main, tmp_path):
    call_main("batch", smoke_run.out, "--out", tmp_path).assert_success()
    assert "one cohort only" in json.loads((tmp_path / "summary.json").read_text())["claims"].values()


def test_the_compendium_matches_its_snapshot(smoke_run, assert_snapshot):
    assert_snapshot("compendium", smoke_run.out)


def mask_values(table):
    return table.assign(x=table["x"].mask(table.index % 9 == 0))


def test_held_out_site_is_reported_in_the_abstract_claim_checklist_and_stored_model(tmp_path, call_main):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.resize([*"AAAC"], 800), "marker": generator.normal(size=800).round(2)})
    risk = np.where(table["site"] == "C", 0.45, 1 / (1 + np.exp(2 - 2 * table["marker"])))
    table.assign(y=(generator.random(800) < risk) * 1, x=generator.random(800)).pipe(mask_values).to_csv(
        tmp_path / "t.csv", index=False
    )
    (tmp_path / "study.yaml").write_text(
        "data: t.csv\noutcome: y\npredictors: all\nsplit: {by: site, test: [C]}\n"
        "settings: {budget: smoke, models: [logistic], pipelines: [simple]}\n"
    )
    call_main("run", tmp_path, "--out", tmp_path / "out").assert_success()
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    held_out, nested = (summary["risk_model"][name] for name in ("held_out", "nested"))
    assert held_out["auc"]["low"] < 0.5 < held_out["auc"]["high"] < nested["auc"]["estimate"]
    assert held_out.keys() == nested.keys() and summary["claims"]["coverage_holds"] == "reversed"
    assert count_abstract_words(tmp_path / "out" / "manuscript.docx") <= 350
    quoted = f"{held_out['auc']['estimate']:.2f}"
    abstract = re.search(r"<b>Risk model.</b>(.*?)</p>", (tmp_path / "out" / "paper.html").read_text())[1]
    for expected in (
        f"the patients with site C. Its AUC was {quoted}",
        "no proven use",
        "too low on average",
        "fell short",
    ):
        assert expected in abstract
    assert f"In the patients with site C: AUC {quoted}" in (tmp_path / "out" / "tables" / "tripod_ai.csv").read_text()
    stored = json.loads((tmp_path / "out" / "private" / "model" / "risk_model.json").read_text())
    assert stored["performance"]["auc"] == pytest.approx(held_out["auc"]) and "site C" in stored["judged_by"]

    methods = " ".join(paragraph.text for paragraph in docx.Document(tmp_path / "out" / "manuscript.docx").paragraphs)
    methods = methods.partition("Missing data")[2].partition("Results")[0]
    assert "mean imputation of numbers" in methods and not re.search("MissForest|SMOTE|deletion", methods)
