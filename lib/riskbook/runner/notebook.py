"""A notebook's source and its static declarations: parameters, statement keys, and artifacts read and kept."""

import ast
import re
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

from riskbook.config.settings import Settings
from riskbook.files import compute_digest

# Artifacts that no notebook produces: the study file with its data, and the book's outline.
STUDY, BOOK = "study", "book"
# Every notebook keeps its settings and statements. Reading either name reads those of all earlier notebooks.
RECORDS = SETTINGS, STATED = "settings", "stated"
NOTICES = "notices"  # the statement key for console messages
PATH_PARAMETERS = ("study", "out")
RELATIVE_RUN_DIRECTORY = ".."  # the `out` of an executed notebook, relative to its notebooks/ directory
# The papermill parameter with what only the runner knows, such as absolute paths. It is never published.
CONTEXT_PARAMETER = "riskbook_context"
INJECTED_TAG = "injected-parameters"
KERNEL_SPEC = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
# A `chapter` method that outputs something under a name, and that name casefolded, as some file systems compare it.
Artifact = tuple[str, str]

_HEADER = re.compile(r"\A# ---\n.*?^# ---\n", re.M | re.S)
_ASSIGNMENT = re.compile(r"^(\w+) *= *(.*?)(?: +#.*)?$", re.M)
_OPEN_CHAPTER_CALL = re.compile(r'open_chapter\("\d\d", globals\(\), book="\w+"\)')
_MAGIC = re.compile(r"^(?=\s*[%!][a-zA-Z])", re.M)


@dataclass
class Notebook:
    """A parsed notebook. It omits what JupyterLab changes on saving: the header, empty cells and parameter values."""

    path: Path
    name: str
    cells: list[str] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)  # the values are source text
    reads: set[str] = field(default_factory=set)
    keeps: set[str] = field(default_factory=set)
    headings: dict[str, str] = field(default_factory=dict)  # the section heading of each statement key
    imports: list[str] = field(default_factory=list)  # its imports from riskbook, each as "module:name"
    artifacts: set[Artifact] = field(default_factory=set)  # those whose names are literals in the source
    conflicts: set[Artifact] = field(default_factory=set)  # the subset that another chapter owns; set by its Book
    parse_error: str = ""

    @property
    def number(self) -> str:
        return self.name[:2]

    @property
    def title(self) -> str:
        heading = re.search(r"^# # (.+)$", self.render_source(), re.M)
        return heading[1].strip() if heading else self.name

    @property
    def markdown(self) -> str:
        """The text of the Markdown cells."""
        cells = [cell.partition("\n") for cell in self.cells]
        comments = "\n\n".join(body for header, _, body in cells if "[markdown]" in header)
        return re.sub(r"^# ?", "", comments, flags=re.M)

    @property
    def declared(self) -> list[str]:
        """The names of the settings that the notebook may read. `svg` is implicit, since any notebook can plot."""
        return [*(name for name in self.parameters if name in Settings.model_fields), "svg"]

    @property
    def parameter_overrides(self) -> list[str]:
        return [
            f"{name} = {value}"
            for name, value in self.parameters.items()
            if name not in PATH_PARAMETERS and value != "None"
        ]

    @property
    def digest(self) -> str:
        parts = (
            *sorted(self.declared),
            *filterfalse(_is_parameters_cell, self.cells),
            *map(str, sorted(self.conflicts)),
        )
        return compute_digest(*(part.encode() for part in parts))

    def render_source(self, **path_expressions: str) -> str:
        """Return the cells as a script. Each parameter is `None` unless `path_expressions` gives code for it."""
        names = [name for name in self.parameters if name in (*PATH_PARAMETERS, *self.declared)]
        parameters_cell = "\n".join(
            ['# %% tags=["parameters"]', *(f"{name} = {path_expressions.get(name)}" for name in names)]
        )
        return "\n\n".join(parameters_cell if _is_parameters_cell(cell) else cell for cell in self.cells) + "\n"


def _is_parameters_cell(cell: str) -> bool:
    return cell.startswith("# %%") and '"parameters"' in cell.partition("\n")[0]


def parse_assignments(cell: str) -> dict[str, str]:
    return dict(_ASSIGNMENT.findall(cell))


def read_notebook(path: Path, name: str = "", book: str = "") -> Notebook:
    """Parse the notebook at `path`. Pass `name` and `book` to renumber it for a book that borrows it."""
    name = name or path.stem
    notebook = Notebook(path, name, keeps={f"{record}_{name[:2]}" for record in RECORDS})
    try:
        text, heading = path.read_text(encoding="utf-8-sig"), ""
        text = _OPEN_CHAPTER_CALL.sub(f'open_chapter("{name[:2]}", globals(), book="{book}")', text) if book else text
    except UnicodeDecodeError:
        return replace(notebook, parse_error=f"Notebook {path.name} must be UTF-8.")
    for cell in (cell.strip() for cell in re.split(r"^(?=# %%)", _HEADER.sub("", text), flags=re.M)):
        if re.fullmatch(r"(# %%.*[#\s]*)?", cell):
            continue
        notebook.cells.append(cell)
        heading = [heading, *re.findall(r"^# ## (.+)$", cell, re.M)][-1]
        if _is_parameters_cell(cell):
            notebook.parameters |= parse_assignments(cell)
            continue
        try:
            for node in ast.walk(ast.parse(_MAGIC.sub("#", cell))):
                _record_declarations(notebook, node, heading)
        except SyntaxError as error:
            line = text[: text.index(cell)].count("\n") + (error.lineno or 1)
            notebook.parse_error = (
                notebook.parse_error or f"Notebook {path.name} is not valid Python at line {line}: {error.msg}."
            )
    notebook.reads -= notebook.keeps
    return notebook


def _record_declarations(notebook: Notebook, node: ast.AST, heading: str) -> None:
    match node:
        case ast.ImportFrom(module=str(module), names=aliases) if module.startswith("riskbook"):
            notebook.imports += [f"{module}:{alias.name}" for alias in aliases]
        case ast.Attribute(value=ast.Name(id="chapter"), attr="terms"):
            notebook.reads.add("terms")
        case ast.Call(func=ast.Attribute(value=ast.Name(id="chapter"), attr=method), args=args, keywords=keywords):
            method = "say" if method == "report_finding" else method
            if method == "headline":
                notebook.artifacts |= {(method, keyword.arg.casefold()) for keyword in keywords if keyword.arg}
            name_nodes = [item.value for item in keywords if item.arg == ("key" if method == "say" else "name")]
            name_nodes += [] if method == "say" else args[:1]
            for name in (str(item.value) for item in name_nodes if isinstance(item, ast.Constant)):
                if method in ("keep", "table", "figure", "private_table", "share"):
                    notebook.artifacts.add((method, name.casefold()))
                if method in ("read", "keep"):
                    (notebook.reads if method == "read" else notebook.keeps).add(name)
                elif method in ("say", "state", "table", "figure"):
                    notebook.headings.setdefault(name if method in ("say", "state") else f"{method} {name}", heading)
