import json
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "outputs" / "reference"
PAPERS = ["lymphedema", "duke", "heart", "rotterdam", "gbsg", "synthesis"]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), REFERENCE / "README.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_api_page_lists_exactly_the_public_names():
    stubs = (ROOT / "lib").rglob("__init__.pyi")
    packages = [import_module(".".join(stub.parent.relative_to(ROOT / "lib").parts)) for stub in stubs]
    public = {name: getattr(package, name) for package in packages for name in package.__all__}
    listed = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "api.md").read_text(), re.M))
    assert listed - {"predictions"} == set(public)
    assert [name for name, value in public.items() if not value.__doc__] == []


@pytest.mark.filterwarnings("ignore:Noted in . rows?. outside the training range")
def test_api_page_example_runs_without_writing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S)[1], namespace)
    slope = namespace["result"].compute_metrics().loc["slope"]
    assert slope["low"] < 1 < slope["high"] and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", PAPERS)
def test_reference_paper_is_complete_and_has_no_patient_level_table(name):
    for path in (REFERENCE / name).rglob("summary.json"):
        summary = json.loads(path.read_text())
        assert (summary["budget"], summary["missing_or_stale"]) == ("quick", [])
        assert "selected" not in summary or summary["search"] == "racing"
    assert (REFERENCE / name / "summary.json").is_file()
    assert not list((REFERENCE / name).rglob("private"))
    for table in (REFERENCE / name).rglob("*.csv"):
        assert not {"row", "id", "patient"} & set(table.read_text("utf-8-sig").partition("\n")[0].split(","))


def test_reference_papers_are_under_size_limit():
    assert 0 < sum(path.stat().st_size for path in REFERENCE.rglob("*")) < 25_000_000
