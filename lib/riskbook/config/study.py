"""The study file's schema and loader. It imports no numerical library, so that commands start quickly."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from riskbook import limits
from riskbook.config.questions import REPORTING_QUESTIONS
from riskbook.config.settings import Settings
from riskbook.errors import Fix, InvalidValueError, UserError, suggest_name
from riskbook.formula.parser import DAYS_BETWEEN, Node, parse_formula, quote_column_name
from riskbook.resources import get_resource_directory
from riskbook.text import is_number, normalize_text, quote_names
from riskbook.yaml_text import find_key_line, read_yaml_mapping

STUDY_FORMAT_VERSION = 1
SIMULATION_NOTICE = "Simulated data. Nothing here describes real patients."
BUILT_IN_STUDIES = ("lymphedema", "alnm")
COMPENDIUM, MODEL_BOOK = "compendium", "model"
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
ALL_COLUMNS = "*"
YAML_SUFFIXES = (".yaml", ".yml")
DAYS_PER_UNIT = {"hours": 1 / 24, "days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
_INTERNAL_FIELDS = ("path", "secondary_horizons")


def _ensure_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _casefold_string(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def _expand_label(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _parse_interactions(value: Any) -> Any:
    """Accept one pair of names as well as a list of pairs."""
    is_single_pair = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    pairs = [value] if is_single_pair else _ensure_list(value)
    for pair in pairs:
        if not isinstance(pair, list | tuple) or len(pair) != 2 or pair[0] == pair[1]:
            fix = Fix("Write each as a pair:", interactions=[["age", "sex"]])
            raise InvalidValueError(f"An interaction needs two different predictors, and one is {pair!r}.", fix)
    return pairs


def _parse_percentage(value: Any) -> Any:
    is_percent = isinstance(value, str) and value.endswith("%") and is_number(value[:-1].strip())
    return float(value[:-1]) / 100 if is_percent else value


def _resolve_relative_path(study_path: Path, relative_path: str) -> Path:
    # Convert Windows backslashes, so that the study file is portable.
    return study_path.parent / Path(relative_path.replace("\\", "/")).expanduser()


def _make_unknown_key_error(name: str, valid_keys: list[str]) -> InvalidValueError:
    if "settings" in valid_keys and name in Settings.model_fields:
        setting = Fix("Put it under settings:", settings={name: "VALUE"})
        return InvalidValueError(f"'{name}' is a setting, and not a key.", setting).set_key_path(name)
    fix = suggest_name(name, valid_keys).strip() or f"The keys are {quote_names(valid_keys, max_count=40)}."
    return InvalidValueError(f"'{name}' is not a key.", fix).set_key_path(name)


def _validate_formula(formula: str) -> str:
    parse_formula(formula)
    return formula


Text = Annotated[str, AfterValidator(normalize_text)]
Formula = Annotated[Text, AfterValidator(_validate_formula)]
TextList = Annotated[list[Text], BeforeValidator(_ensure_list)]
Repeats = Literal["all", "intervals", "first", "last", "merge", "none"]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class StrictModel(BaseModel):
    """A YAML mapping in which an unknown key raises an error that suggests the closest valid key."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_value: Any) -> Any:
        for name in raw_value if isinstance(raw_value, dict) else ():
            if name not in cls.model_fields:
                raise _make_unknown_key_error(name, [key for key in cls.model_fields if key not in _INTERNAL_FIELDS])
        return raw_value

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Unpickle, with the default for each key that is newer than the pickle."""
        defaults = {name: field.get_default() for name, field in type(self).model_fields.items()}
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})


class Range(StrictModel):
    """An interval of numbers or dates, defined by at least one bound."""

    at_least: Text | None = None
    above: Text | None = None
    at_most: Text | None = None
    below: Text | None = None

    @property
    def bounds(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)

    @model_validator(mode="after")
    def _require_bound(self) -> Self:
        if not self.bounds:
            raise InvalidValueError("The range is empty.", "Give at_least, above, at_most or below.")
        return self

    def __str__(self) -> str:
        return " and ".join(f"{name.replace('_', ' ')} {bound}" for name, bound in self.bounds.items())


Value = Annotated[
    Annotated[Text, Tag("")] | Annotated[Range, Tag(" ")],
    Discriminator(lambda value: " " if isinstance(value, dict | Range) else ""),
]
ValueList = Annotated[list[Value], BeforeValidator(_ensure_list)]


def serialize_values(values: list[str | Range]) -> list[str | dict[str, str]]:
    """Return `values` as they are written in a study file, with each `Range` as a mapping of its bounds."""
    return [value.bounds if isinstance(value, Range) else value for value in values]


class Label(StrictModel):
    name: Text | None = None
    unit: Text | None = None
    levels: dict[Text, Text] = {}


class Split(StrictModel):
    by: Text
    test: ValueList | None = None
    test_from: Text | None = None

    @model_validator(mode="after")
    def _require_one_rule(self) -> Self:
        if (self.test is None) == (self.test_from is None):
            fix = Fix("Give either test or test_from:", split={"by": self.by, "test": ["B"]})
            raise InvalidValueError("`split` needs exactly one of `test` and `test_from`.", fix)
        return self


class FollowUpDates(StrictModel):
    """The key `time` as dates: from `start` to the first of `end` that is recorded."""

    start: Text
    end: Annotated[TextList, Field(min_length=1)]
    unit: Text

    @field_validator("unit")
    @classmethod
    def _parse_unit(cls, raw_value: str) -> str:
        if (unit := raw_value.casefold().removesuffix("s") + "s") not in DAYS_PER_UNIT:
            raise InvalidValueError(f"`unit` is '{raw_value}'.", f"Give one of {quote_names(list(DAYS_PER_UNIT))}.")
        return unit

    @property
    def column(self) -> str:
        """The name of the derived column, which states its unit."""
        return f"follow-up in {self.unit}"

    @property
    def formula(self) -> str:
        days = f"{DAYS_BETWEEN}({', '.join(map(quote_column_name, [self.start, *self.end]))})"
        return {"days": days, "hours": f"{days} * 24"}.get(self.unit, f"{days} / {DAYS_PER_UNIT[self.unit]}")


class RiskFormula(StrictModel):
    """An entry of `compare_with`: an existing model's `risk`, as a formula of the table's columns."""

    name: Annotated[Text, Field(min_length=1)]
    risk: Formula

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(parse_formula(self.risk).names))

    @model_validator(mode="after")
    def _require_column(self) -> Self:
        if not self.columns:
            raise InvalidValueError(f"The `risk` of '{self.name}' uses no column.", "Write it as in 1 - survival.")
        return self


Comparator = Annotated[
    Annotated[Text, Tag("")] | Annotated[RiskFormula, Tag(" ")],
    Discriminator(lambda value: " " if isinstance(value, dict | RiskFormula) else ""),
]


class Simulation(StrictModel):
    cohort: Literal["lymphedema", "alnm"]
    patients: int | None = Field(None, ge=20, le=200_000)
    seed: int = Field(42, ge=0)


class ReadOptions(StrictModel):
    """The study keys that control how the data file is parsed."""

    sheet: Text | None = None
    header: int | list[int] | Literal["none"] | None = None
    columns: TextList | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None
    date_format: str | list[str] | None = None

    @field_validator("header", mode="before")
    @classmethod
    def _parse_header(cls, raw_value: Any) -> Any:
        if _casefold_string(raw_value) in ("none", "no", "false"):
            return "none"
        rows = (
            [str(row) for row in raw_value]
            if isinstance(raw_value, list)
            else re.split(" *[,-] *", str(raw_value).strip("[]"))
        )
        numbers = [int(row) for row in rows if row.isdecimal() and len(row) < 9]
        if not 0 < len(rows) == len(numbers) <= 2 or not 0 < numbers[0] <= numbers[-1]:
            fix = Fix("Give the header's row, counting from 1, its two rows as [1, 2], or none:", header="1")
            raise InvalidValueError(f"`header` is {raw_value!r}, which is not a row number.", fix)
        return numbers if len(set(numbers)) == 2 else numbers[0]

    @field_validator("separator")
    @classmethod
    def _parse_separator(cls, raw_value: str) -> str:
        separator = SEPARATORS.get(raw_value.casefold(), raw_value)
        if len(separator) != 1 or separator in '"\r\n':
            fix = Fix("Give one character, or comma, semicolon, tab or space:", separator="tab")
            raise InvalidValueError(f"`separator` is {raw_value!r}, which is not a valid separator.", fix)
        return separator

    @field_validator("decimal", mode="before")
    @classmethod
    def _parse_decimal_mark(cls, raw_value: Any) -> Any:
        return {"comma": ",", "point": ".", "dot": "."}.get(str(_casefold_string(raw_value)), raw_value)


class Join(ReadOptions):
    """A further table, matched on the study's `id`. Without `data`, it is another sheet of the study's own file."""

    data: str | None = None  # relative to the study file

    @model_validator(mode="after")
    def _require_source(self) -> Self:
        if not (self.data or self.sheet):
            fix = Fix("For example:", join=[{"sheet": "follow-up"}, {"data": "labs.csv"}])
            raise InvalidValueError("Each table under `join` needs `sheet` or `data`.", fix)
        return self

    def __str__(self) -> str:
        file_name = _resolve_relative_path(Path(), self.data or "").name
        return f"the sheet '{self.sheet}'" if self.sheet else f"the table '{file_name}'"


class Study(ReadOptions):
    """A study file, validated without reading its data."""

    path: Path
    format: int = STUDY_FORMAT_VERSION
    book: Annotated[Literal["compendium", "model"], BeforeValidator(_casefold_string)] = "compendium"
    title: Text
    data: Path | None = None
    simulate: Simulation | None = None
    join: Annotated[list[Join], BeforeValidator(_ensure_list)] = []
    outcome: Text
    event: ValueList | None = None
    non_event: ValueList | None = None
    time: Text | None = None  # a column; `FollowUpDates` are reduced to a derived one
    entry: Text | None = None
    horizon: Duration | None = None  # the primary one; the key may list more
    secondary_horizons: list[Duration] = Field([], exclude=True)
    weights: Text | None = None
    competing: ValueList = []
    predictors: TextList
    exclude: TextList = []
    predicted_at: Text | None = None
    id: Text | None = None
    repeats: Annotated[Repeats | None, BeforeValidator(_casefold_string)] = None
    order_by: Text | None = None
    recode: dict[Text, dict[Text, ValueList]] = {}
    derive: dict[Text, Formula] = {}
    exclude_rows: dict[Text, ValueList] = {}
    include_rows: dict[Text, ValueList] = {}
    categorical: TextList = []
    ordinal: dict[Text, TextList] = {}
    missing: dict[Text, ValueList] = {}
    labels: dict[Text, Annotated[Label, BeforeValidator(_expand_label)]] = {}
    trusted: TextList = []
    compare_with: Annotated[list[Comparator], BeforeValidator(_ensure_list)] = []
    subgroups: TextList = []
    split: Split | None = None
    centre: Text | None = None
    keep: TextList = []
    added: TextList = []
    linear: TextList = []
    interactions: Annotated[list[tuple[Text, Text]], BeforeValidator(_parse_interactions)] = []
    reference: dict[Text, Text] = {}
    prevalence: Annotated[float, BeforeValidator(_parse_percentage), Field(gt=0, lt=1)] | None = None
    before_the_table: dict[Text, int] = {}
    reporting: dict[Text, Text] = {}
    settings: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _split_horizons(cls, raw_keys: Any) -> Any:
        if "secondary_horizons" in raw_keys:
            raise _make_unknown_key_error("secondary_horizons", ["horizon"])
        if not isinstance(horizons := raw_keys.get("horizon"), list | tuple):
            return raw_keys
        times = [float(time) for time in horizons if is_number(str(time)) and float(time) > 0]
        if not 0 < len(set(times)) == len(horizons):
            fix = Fix("List different positive numbers, the primary horizon first:", horizon=["5", "2"])
            raise InvalidValueError(f"`horizon` is [{', '.join(map(str, horizons))}].", fix).set_key_path("horizon")
        return raw_keys | {"horizon": times[0], "secondary_horizons": times[1:]}

    @model_validator(mode="before")
    @classmethod
    def _derive_time_from_dates(cls, raw_keys: Any) -> Any:
        if not isinstance(raw_keys.get("time"), dict) or not isinstance(derive := raw_keys.get("derive", {}), dict):
            return raw_keys
        try:
            dates = validate_keys(FollowUpDates, raw_keys["time"], "time")
        except UserError as error:
            raise InvalidValueError(error.cause, *error.fixes) from None
        others = {name: formula for name, formula in derive.items() if name != dates.column}
        return raw_keys | {"time": dates.column, "derive": others | {dates.column: dates.formula}}

    @model_serializer(mode="wrap")
    def _serialize_horizons(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        keys: dict[str, Any] = serialize(self)
        return keys | {"horizon": self.horizons} if self.secondary_horizons and "horizon" in keys else keys

    @field_validator("data")
    @classmethod
    def _resolve_data_path(cls, data: Path, info: ValidationInfo) -> Path:
        return _resolve_relative_path(info.data["path"], str(data))

    @field_validator("missing", mode="before")
    @classmethod
    def _expand_missing_codes(cls, raw_value: Any) -> Any:
        return raw_value if isinstance(raw_value, dict) else {ALL_COLUMNS: raw_value}

    @field_validator("reporting")
    @classmethod
    def _validate_reporting_keys(cls, answers: dict[str, str]) -> dict[str, str]:
        for name in answers:
            if name not in REPORTING_QUESTIONS:
                raise _make_unknown_key_error(name, list(REPORTING_QUESTIONS))
        return {name: answer for name, answer in answers.items() if answer}

    @model_validator(mode="after")
    def _validate_key_combinations(self) -> Self:
        if (self.data is None) == (self.simulate is None):
            raise InvalidValueError(
                "A study needs exactly one of `data` and `simulate`.", Fix("Name the data file:", data="cohort.csv")
            )
        if self.repeats not in (None, "none") and not self.id:
            raise InvalidValueError(
                "repeats needs an id.", Fix("Name the column that identifies patients:", id="COLUMN")
            )
        if self.join and not (self.id and self.data):
            raise InvalidValueError(
                "join needs `data` and an id.",
                Fix("Name the column that identifies patients in each table:", id="COLUMN"),
            )
        if self.repeats in ("first", "last", "intervals") and not self.order_by:
            raise InvalidValueError(
                f"repeats: {self.repeats} needs an order.",
                Fix("Name a date or number that puts a patient's rows in order:", order_by="COLUMN"),
            )
        if self.non_event and not self.event:
            raise InvalidValueError("non_event needs the event too.", Fix("Name it:", event="VALUE"))
        if self.time and not self.horizon:
            raise InvalidValueError(
                "time needs a horizon.",
                Fix(
                    f"If '{self.time}' is not a follow-up time, remove `time`. Otherwise give the horizon, in its units:",
                    horizon="NUMBER",
                ),
            )
        for name in (name for name in ("horizon", "competing", "entry") if getattr(self, name) and not self.time):
            raise InvalidValueError(
                f"{name} needs a time.",
                Fix("Name the column with the time to the event or to the last contact:", time="COLUMN"),
            )
        if self.time and self.prevalence:
            raise InvalidValueError(
                "prevalence is for a yes/no outcome, and cannot correct a time to event.", "Remove one."
            )
        if self.weights and self.prevalence:
            raise InvalidValueError("weights and prevalence both correct for the sampling design.", "Remove one.")
        return self

    @property
    def horizons(self) -> list[float]:
        """Every horizon, the primary one first."""
        return [self.horizon, *self.secondary_horizons] if self.horizon else []

    def replace_horizons(self, horizons: list[float]) -> Self:
        """Return a copy with `horizons`, the first of which is primary."""
        return self.model_copy(update={"horizon": horizons[0], "secondary_horizons": horizons[1:]})

    @property
    def eligibility_columns(self) -> list[str]:
        """The columns that have a rule under `include_rows` or `exclude_rows`."""
        return list(self.include_rows | self.exclude_rows)

    @property
    def joined_files(self) -> list[Path]:
        """The file of each table under `join`."""
        return [
            _resolve_relative_path(self.path, join.data) if join.data else Path(self.data or "") for join in self.join
        ]

    @property
    def design_columns(self) -> list[str]:
        """The columns that describe how rows were sampled: `entry` and `weights`."""
        return [*filter(None, [self.entry, self.weights])]

    @property
    def outcome_columns(self) -> list[str]:
        return [self.outcome, *filter(None, [self.time])]

    @property
    def forced_predictors(self) -> list[str]:
        """The predictors that selection may not drop."""
        return list(dict.fromkeys([*self.keep, *self.added, *(name for pair in self.interactions for name in pair)]))

    @property
    def score_files(self) -> dict[str, Path]:
        """The equation files under `compare_with`."""
        names = [entry for entry in self.compare_with if isinstance(entry, str)]
        file_names = [name for name in names if name.lower().endswith(YAML_SUFFIXES)]
        return {name: _resolve_relative_path(self.path, name) for name in file_names}

    @property
    def score_columns(self) -> list[str]:
        names = (entry for entry in self.compare_with if isinstance(entry, str) and entry not in self.score_files)
        return list(dict.fromkeys(names))

    @property
    def score_formulas(self) -> list[RiskFormula]:
        return [entry for entry in self.compare_with if isinstance(entry, RiskFormula)]

    @property
    def transformed_score_columns(self) -> list[str]:
        """The columns that a formula under `compare_with` reads alone, and so only converts from a score to a risk."""
        return [formula.columns[0] for formula in self.score_formulas if len(formula.columns) == 1]

    @property
    def formulas(self) -> dict[str, Node]:
        return {name: parse_formula(formula) for name, formula in self.derive.items()}

    def list_source_columns(self, columns: Iterable[str]) -> list[str]:
        """Return `columns` and every column from which they are derived, directly or transitively."""
        sources = dict.fromkeys(columns)
        for name, formula in reversed(self.formulas.items()):
            if name in sources:
                sources |= dict.fromkeys(formula.names)
        return list(sources)

    def is_self_derived(self, column: str) -> bool:
        """Return True if `column` is derived from its own earlier values."""
        return column in self.derive and column in parse_formula(self.derive[column]).names

    @property
    def name(self) -> str:
        return get_study_name(self.path)

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def compute_data_hash(self) -> str:
        """Return the SHA-256 hash of the data files, or of the simulation's source code and arguments."""
        if self.data is not None:
            return compute_files_hash([self.data, *self.joined_files])
        generator = (Path(__file__).parents[1] / "datasets" / "simulation.py").read_text(encoding="utf-8")
        return _compute_json_hash([generator, self.model_dump(mode="json")["simulate"]])

    def compute_fingerprint(self) -> str:
        """Return a hash of every input that determines the cohort. It does not depend on the study's directory."""
        keys = self.model_dump(mode="json", exclude={"path", "data", "settings", "book"}, exclude_defaults=True)
        catalog = find_sas_catalog(self.data) if self.data else None
        return _compute_json_hash(
            [
                self.compute_data_hash(),
                catalog and compute_file_hash(catalog),
                keys,
                *map(compute_file_hash, self.score_files.values()),
            ]
        )


class Conventions(BaseModel):
    """Parsing rules inferred from the whole table. A model stores them, because one new row is too few to infer them."""

    verbatim: dict[str, list[str]] = {}  # by column, the spellings that are not normalized, such as Aa or 042
    visit_columns: list[str] = []  # the columns that distinguish a patient's repeated rows


def find_sas_catalog(data_path: Path) -> Path | None:
    """Return the catalog file that holds the value labels of the SAS file `data_path`, or None."""
    candidates = (data_path.with_suffix(".sas7bcat"), data_path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, candidates), None) if data_path.suffix.lower() == ".sas7bdat" else None


def require_file(path: Path) -> None:
    if not path.is_file():
        sibling_names = [file.name for file in path.parent.glob("*")]
        raise UserError(f"There is no data file {path}.{suggest_name(path.name, sibling_names)}")
    limits.check_byte_count(path.stat().st_size)


def compute_file_hash(path: Path) -> str:
    require_file(path)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}.") from None


def compute_files_hash(paths: Iterable[Path]) -> str:
    """Return one hash of the distinct `paths`. For a single file, it is that file's hash."""
    first, *others = map(compute_file_hash, dict.fromkeys(paths))
    return _compute_json_hash([first, *others]) if others else first


def _compute_json_hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def get_study_name(path: Path) -> str:
    return path.parent.name if path.stem == "study" else path.stem


def load_study(name_or_path: str | Path, book: str | None = None) -> Study:
    """Read a study file, a directory's `study.yaml`, or a built-in study. `book` overrides the file's `book` key."""
    path = Path(name_or_path).expanduser()
    if name_or_path in BUILT_IN_STUDIES:
        path = get_resource_directory("data") / f"{name_or_path}.yaml"
    elif path.is_dir():
        path /= "study.yaml"
    if not path.is_file():
        suggestion = suggest_name(path.name, [*BUILT_IN_STUDIES, *(file.name for file in path.parent.glob("*.y*ml"))])
        raise UserError(
            f"There is no study file {path}.{suggestion}",
            f"The built-in studies are {quote_names([*BUILT_IN_STUDIES])}.",
        )
    path = path.resolve()
    raw_keys = {
        "path": path,
        "title": get_study_name(path),
        **read_study_keys(path),
        **({"book": book} if book else {}),
    }
    study = validate_keys(Study, raw_keys, path.name)
    if study.weights and study.book == COMPENDIUM:
        raise UserError(
            f"{path.name} has `weights`, which the compendium's methods do not support.",
            Fix("Use the model book:", book=MODEL_BOOK),
        )
    return study


def read_study_keys(path: Path) -> dict[str, Any]:
    """Return the keys of the study file `path`, with only `format` and `path` checked."""
    raw_keys = read_yaml_mapping(path, typed_key="settings")
    if raw_keys is None:
        raise UserError(f"{path.name} is not a study file.", "Draft one with: riskbook init DATA --outcome COLUMN")
    if raw_keys.get("format", str(STUDY_FORMAT_VERSION)) != str(STUDY_FORMAT_VERSION):
        raise UserError(
            f"{path.name} has format {raw_keys['format']}, and this riskbook reads format {STUDY_FORMAT_VERSION}.",
            "Upgrade riskbook.",
        )
    if "path" in raw_keys:
        raise UserError(f"{path.name}: 'path' is not a key.", "Did you mean 'data'?")
    return raw_keys


_EXAMPLE_VALUES = {
    "outcome": "COLUMN",
    "predictors": "all",
    "by": "COLUMN",
    "cohort": BUILT_IN_STUDIES[0],
    "risk": "FORMULA",
    "unit": "years",
}
_TYPE_ERROR_MESSAGES = {
    "string_type": "Give one value here, in quotes if it holds any of : , ? [ ] { } #",
    "dict_type": "Give pairs here, as in {name: value}",
    "model_type": "Give pairs here, as in {name: value}",
    "path_type": "Give the name of one file",
}


def validate_keys[Model: StrictModel](model: type[Model], raw_keys: dict[str, Any], source: str | Path) -> Model:
    """Validate `raw_keys` against `model`, and raise the first error as a `UserError`.

    The message names `source`, and the line number if `source` is a path.
    """
    try:
        return model.model_validate(raw_keys)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
    key_path = [part for part in error["loc"] if isinstance(part, str) and part.strip()]
    user_error = error.get("ctx", {}).get("error")
    if error["type"] == "missing":
        name = key_path.pop()
        user_error = UserError(
            f"The key '{name}' is required.", Fix("Add it:", **{name: _EXAMPLE_VALUES.get(name, "VALUE")})
        )
    elif not isinstance(user_error, UserError):
        user_error = UserError(_TYPE_ERROR_MESSAGES.get(error["type"], error["msg"]) + ".")
    if isinstance(source, Path):
        source = f"{source.name}, line {find_key_line(source, [*key_path, *user_error.key_path])}"
    raise UserError(
        f"{source}{', under ' if key_path else ''}{' > '.join(key_path)}: {user_error.cause}", *user_error.fixes
    )
