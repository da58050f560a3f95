"""Load a cohort from a study file, a data file, a DataFrame or a simulation."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from riskbook import limits
from riskbook.checks.follow_up_inference import find_time_columns
from riskbook.checks.leakage import check_leakage
from riskbook.cohort.cohort import Cohort
from riskbook.cohort.joining import join_tables
from riskbook.cohort.spellings import find_clashing_levels
from riskbook.config.study import (
    BUILT_IN_STUDIES,
    YAML_SUFFIXES,
    Simulation,
    Study,
    get_study_name,
    load_study,
    read_study_keys,
    validate_keys,
)
from riskbook.datasets.building import build_cohort
from riskbook.errors import UserError
from riskbook.io.readers import read_table
from riskbook.io.table import Table, encode_booleans, format_cell_value
from riskbook.text import make_value_key, normalize_text, quote_names

_BOOLEAN_CODES = {"false": "0", "true": "1"}


class FrameStudy(Study):
    """The study of a DataFrame. Its `data` is a placeholder that names no file."""

    _frame_hash: str = ""

    def compute_data_hash(self) -> str:
        return self._frame_hash


def load_cohort(source: str | Path | Study | pd.DataFrame, **study_keys: Any) -> Cohort:
    """Load a table, apply a study's rules to it and validate the result.

    Parameters
    ----------
    source : str, Path, Study or DataFrame
        A study file or its directory, the name of a built-in study, a data file, a `Study`, or the table itself.
        In a DataFrame, a Categorical column is categorical (ordinal if it is ordered), a boolean column is 0 or 1,
        and NaN is missing. Error messages count its rows from 1.
    **study_keys
        Any keys of a study file, as Python values. Each replaces the whole key in `source`, and None removes it.
        For a data file or a DataFrame, `outcome` is required and `predictors` defaults to "all". `data` is a
        DataFrame, or a path relative to the working directory.

    Returns
    -------
    Cohort
        The selected rows. Its `index` holds their labels in the DataFrame, or their row numbers in the file.

    Raises
    ------
    UserError
        If a key is invalid, or the table fails a check of `riskbook check`, such as those for identifiers,
        undeclared repeated patients, missing-value codes and outcome leakage.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame(
    ...     {"age": [71, 58, 16, 64, 49, 80], "status": ["dead", "alive", "alive", "alive", "dead", "dead"]},
    ...     index=list("abcdef"),
    ... )
    >>> cohort = load_cohort(table, outcome="status", event="dead", exclude_rows={"age": {"below": 18}})
    >>> cohort.outcome.tolist()
    [1, 0, 0, 1, 1]
    >>> cohort.index.tolist()
    ['a', 'b', 'd', 'e', 'f']
    """
    if "path" in study_keys:
        raise UserError("load_cohort: 'path' is not a key.", "Did you mean 'data'?")
    keys = _read_source_keys(source)
    if study_keys.get("data") is not None or study_keys.get("simulate") is not None:
        keys |= {"data": None, "simulate": None}
    has_default_predictors = "predictors" not in keys | study_keys
    keys = {name: value for name, value in ({"predictors": "all"} | keys | study_keys).items() if value is not None}
    data = keys.pop("data", None)
    keys = {
        name: value if name in ("path", "settings") else _map_scalars(value, format_cell_value)
        for name, value in keys.items()
    }
    if isinstance(data, pd.DataFrame):
        cohort = _load_frame_cohort(data, keys)
    else:
        if data is not None:
            keys["data"] = Path(str(data)).expanduser().absolute() if "data" in study_keys else data
        cohort = load_study_cohort(validate_keys(Study, keys, keys["path"].name if not study_keys else "load_cohort"))
    check_leakage(cohort)
    if has_default_predictors and not cohort.study.time:
        _reject_follow_up_predictors(cohort)
    return cohort


def _reject_follow_up_predictors(cohort: Cohort) -> None:
    """Raise UserError if a predictor looks like follow-up time, as `riskbook init` would ask about it in a draft."""
    study = cohort.study
    candidates = find_time_columns(Table.from_frame(cohort.predictors), study.outcome, cohort.outcome)
    for name in (name for name in candidates if name not in study.trusted):
        raise UserError(
            f"'{name}' looks like follow-up time, which is not known when the prediction is made.",
            f"If it is, pass time={name!r} and a `horizon`, or list it under `exclude`.",
            "If it is a predictor, list it under `trusted`, or name the `predictors`.",
        )


def load_study_cohort(study: Study) -> Cohort:
    """Read or simulate the table of `study`, and apply every check except the one for outcome leakage."""
    if study.data is not None:
        return build_cohort(join_tables(read_table(study.data, study, study.outcome), study), study)

    from riskbook.datasets import simulation  # imports scipy, which scoring does not need

    assert study.simulate
    sample = simulation.draw_sample(study.simulate.cohort, study.simulate.patients, study.simulate.seed)
    return build_cohort(Table.from_frame(sample.table), study, sample)


def simulate_cohort(name: str, patients: int | None = None, seed: int = 42) -> Cohort:
    """Simulate a built-in study's cohort, with the same columns and levels at every size.

    Parameters
    ----------
    name : {"lymphedema", "alnm"}
    patients : int, optional
        The cohort's size. The default is that of the published study.
    seed : int

    Examples
    --------
    >>> len(simulate_cohort("alnm", 120).outcome)
    120
    """
    simulation = validate_keys(Simulation, {"cohort": name, "patients": patients, "seed": seed}, "simulate")
    return load_study_cohort(load_study(name).model_copy(update={"simulate": simulation}))


def _read_source_keys(source: str | Path | Study | pd.DataFrame) -> dict[str, Any]:
    """Return the unvalidated study keys of `source`, with the `path` that its file names are relative to."""
    defaults = {"path": Path("study.yaml").absolute()}
    if isinstance(source, pd.DataFrame):
        return defaults | {"title": "Cohort", "data": source}
    if isinstance(source, Study):
        return source.model_dump(exclude_defaults=True) | {"data": source.data and source.data.absolute()}
    if not isinstance(source, str | Path):
        raise UserError(f"`source` must be a path, a Study or a DataFrame, and its type is {type(source).__name__}.")
    path = Path(source).expanduser()
    path = path / "study.yaml" if path.is_dir() else path
    is_study_file = path.suffix.lower() in YAML_SUFFIXES
    if source in BUILT_IN_STUDIES or (not path.is_file() and (is_study_file or not path.suffix)):
        return _read_source_keys(load_study(source))  # which raises if there is no such study
    if not is_study_file:
        return defaults | {"title": path.stem, "data": path.absolute()}
    path = path.resolve()
    return {"path": path, "title": get_study_name(path), **read_study_keys(path)}


def _map_scalars(value: Any, convert: Callable[[Any], str]) -> Any:
    """Return `value` as nested dicts and lists, with `convert` applied to each scalar and each dict key."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        return {convert(name): _map_scalars(item, convert) for name, item in value.items()}
    return [_map_scalars(item, convert) for item in value] if pd.api.types.is_list_like(value) else convert(value)


def _encode_boolean_values(keys: dict[str, Any], numeric_columns: list[str]) -> dict[str, Any]:
    """Return `keys` with 1 and 0 for true and false in each rule on one of `numeric_columns`."""

    def encode_rule(column: Any, rule: Any) -> Any:
        if column not in numeric_columns:
            return rule
        return _map_scalars(rule, lambda text: _BOOLEAN_CODES.get(text.lower(), text))

    encoded = dict(keys)
    for name, rule in keys.items():
        if name in ("event", "non_event", "competing"):
            encoded[name] = encode_rule(keys.get("outcome"), rule)
        elif name == "split" and isinstance(rule, dict):
            encoded[name] = encode_rule(rule.get("by"), rule)
        elif name in ("recode", "exclude_rows", "include_rows", "missing", "ordinal", "labels") and isinstance(
            rule, dict
        ):
            encoded[name] = {column: encode_rule(column, values) for column, values in rule.items()}
    return encoded


def _load_frame_cohort(frame: pd.DataFrame, keys: dict[str, Any]) -> Cohort:
    """Build the cohort of `frame`. Its dtypes supply `categorical` and `ordinal` for columns that `keys` omit."""
    if frame.empty:
        raise UserError(f"The DataFrame has no data: its shape is {frame.shape}.")
    limits.check_shape(*frame.shape)
    frame = frame.set_axis([normalize_text(str(name)) for name in frame.columns], axis=1)
    if duplicates := list(frame.columns[frame.columns.duplicated()].unique()):
        raise UserError(f"More than one column is named {quote_names(duplicates)}.", "Give each its own name.")
    frame = encode_booleans(frame)
    levels = {
        name: [normalize_text(format_cell_value(level)) for level in column.cat.categories]
        for name, column in frame.select_dtypes("category").items()
    }
    table = Table.from_frame(frame).mark_verbatim({name: find_clashing_levels(names) for name, names in levels.items()})

    keys = _encode_boolean_values(keys, list(frame.select_dtypes("number")))
    study = validate_keys(FrameStudy, keys | {"data": "DataFrame"}, "load_cohort")
    undeclared = [name for name in levels if name not in (*study.categorical, *study.ordinal, *study.derive)]
    ordinal = {name: levels[name] for name in undeclared if frame[name].cat.ordered and name not in study.recode}
    categorical = [*study.categorical, *(name for name in undeclared if name not in ordinal)]
    study = study.model_copy(update={"categorical": categorical, "ordinal": study.ordinal | ordinal})
    table = join_tables(table, study)
    study._frame_hash = hashlib.sha256(table.cells.to_csv().encode()).hexdigest()

    cohort = build_cohort(table, study)
    predictors = cohort.predictors.copy(deep=False)
    for name in (name for name in predictors if name in levels and name in categorical):
        positions = {make_value_key(level): position for position, level in enumerate(levels[name])}
        order = sorted(
            (positions.get(make_value_key(level), len(positions)), level) for level in predictors[name].cat.categories
        )
        predictors[name] = predictors[name].cat.reorder_categories([level for _, level in order])
    return replace(cohort, predictors=predictors, index=frame.index[cohort.row_numbers - 1])
