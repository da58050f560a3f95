import pytest

from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.config.study import load_study
from riskbook.errors import UserError
from riskbook.reporting.checklists import PROBAST, TRIPOD, ChecklistItem, fill_checklist
from riskbook.reporting.statements import Statements
from riskbook.runner.book import Book


def test_checklists_are_complete_and_use_every_question():
    assert len(TRIPOD) == 52 and {int(item.number.rstrip("abcdefg")) for item in TRIPOD} == set(range(1, 28))
    assert {item.question_key for item in TRIPOD if item.question_key} == set(REPORTING_QUESTIONS) - {
        "authors",
        "population",
    }
    assert len(PROBAST) == 12


def test_compendium_states_every_required_key():
    book, outline = Book(), Book().outline.manuscript
    expected_keys = {key for item in (*TRIPOD, *PROBAST) for key in (*item.required_keys, item.location_key) if key}
    expected_keys |= {
        key for section in (outline.methods, outline.results) for keys in section.values() for key in keys
    }
    assert expected_keys - set(REPORTING_QUESTIONS) <= set(book.key_locations)


def test_item_with_missing_statement_is_left_to_the_author():
    [item] = fill_checklist([ChecklistItem("1", "Missing data", "missing")], Statements(), {}, {}).to_dict("records")
    assert (item["status"], item["report"]) == ("Left to the author", "[No chapter gives “missing”.]")
    assert not item["is_complete"]


def test_item_is_incomplete_until_its_question_is_answered():
    statements = Statements({name: [f"<{name}>"] for item in TRIPOD for name in item.statement_keys.split()})
    table = fill_checklist(TRIPOD, statements, {"funding": "None."}, Book().key_locations).set_index("item")
    assert list(table.loc["18a", ["status", "report"]]) == ["From the author", "None."]
    assert list(table.loc["10", ["status", "report"]]) == ["Left to the author", "<sample_size>"]
    assert "“ethics”" in table.loc["17", "still_needed"]


def test_item_status_depends_on_statements_and_answers():
    statements = {name: [f"<{name}>"] for item in TRIPOD for name in item.required_keys}

    def get_statuses(overrides, answers):
        return fill_checklist(TRIPOD, Statements(statements | overrides), answers, {}).set_index("item")["status"]

    assert set(get_statuses({"by_split": []}, {})[["1", "16", "20a", "20c"]]) == {"Left to the author"}
    assert set(get_statuses({"earlier_flow": ["Given."]}, {})[["20a", "20c", "24"]]) == {"From the run"}
    assert get_statuses({}, {"cohort_differences": "None."})["16"] == "From the author"
    assert get_statuses({"updating_results": []}, {})["24"] == "Not applicable"


def test_validation_reports_no_evidence_for_development_items():
    statements = {name: [f"<{name}>"] for item in PROBAST for name in item.required_keys}
    reports = fill_checklist(
        PROBAST, Statements(statements | {"developed_elsewhere": ["Not assessed."]}), {}, {}
    ).set_index("item")["report"]
    assert set(reports.filter(like="Development")) == {"Not assessed."} and reports["Evaluation 4.2"] == "<test_size>"


def test_development_items_do_not_depend_on_their_numbers():
    items = [item._replace(number=str(index)) for index, item in enumerate(PROBAST)]
    table = fill_checklist(items, Statements({"developed_elsewhere": ["Not assessed."]}), {}, {})
    assert list(table["report"] == "Not assessed.") == [True] * 5 + [False] * 7


def test_misspelt_reporting_key_raises_and_blank_answer_is_ignored(tmp_path):
    study = tmp_path / "study.yaml"
    study.write_text("data: a.csv\noutcome: y\npredictors: all\nreporting:\n  ethics:\n  funding: no\n")
    assert load_study(study).reporting == {"funding": "no"}
    study.write_text(study.read_text().replace("funding", "fundng"))
    with pytest.raises(UserError, match="Did you mean 'funding'"):
        load_study(study)
