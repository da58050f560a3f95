"""Read text and Parquet files, and define the helpers that all readers share."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from riskbook import limits
from riskbook.config.study import ReadOptions
from riskbook.errors import Fix, UserError
from riskbook.io.table import Table
from riskbook.text import normalize_text

PARQUET_SUFFIXES = {".parquet", ".pq"}
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
HEADER_SEARCH_ROWS = 50  # the number of leading rows used to detect the header and the separator

Grid = dict[int, list[str]]  # the cells of each non-blank row, by row number in the file


@contextmanager
def translate_read_errors(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Convert I/O errors and `error_types` to a `UserError` that names `path`."""
    error_types += (OSError, EOFError, zipfile.BadZipFile)
    try:
        yield
    except error_types as error:
        raise UserError(
            f"Cannot read {path.name} as a {path.suffix or 'text'} file: {normalize_text(str(error))}.",
            "It may be damaged, locked by a password or named with the wrong extension. Save it again.",
        ) from None


def read_text(path: Path, encoding: str | None) -> str:
    with translate_read_errors(path, lzma.LZMAError, zlib.error, RuntimeError), _open_decompressed(path) as file:
        content = file.read(limits.MAX_FILE_BYTES + 1)
    limits.check_byte_count(len(content))
    limits.check_lines(content)
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"'{encoding}' is not a known encoding.", Fix("An example:", encoding="cp1252")) from None
    except UnicodeError:
        raise _make_encoding_error(path, f"is not {encoding or 'UTF-8'} text", content) from None
    if "\0" in text:
        raise _make_encoding_error(path, "holds NUL characters, so it is damaged or not in this encoding", content)
    return text


def _make_encoding_error(path: Path, cause: str, content: bytes) -> UserError:
    return UserError(
        f"{path.name} {cause}.",
        Fix(
            "Save it as CSV UTF-8, or name its encoding: utf-16 for Excel's Unicode Text, cp1252 for Western "
            "European Windows, cp1254 for Turkish, and so on:",
            encoding="utf-16" if b"\0" in content else "cp1252",
        ),
    )


@contextmanager
def _open_decompressed(path: Path) -> Iterator[Any]:
    if path.suffix.lower() != ".zip":
        with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise UserError(f"{path.name} holds {len(members)} files.", "Unpack it and name the table itself.")
        with archive.open(members[0]) as file:
            yield file


def _make_csv_reader(text: str, separator: str, strict: bool = True) -> Any:
    # `skipinitialspace` allows spaces before a quoted value, and makes consecutive spaces one separator.
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict, skipinitialspace=True)


def detect_separator(text: str) -> str:
    """Return the separator that splits the most rows into the same number of fields."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = islice(filter(any, _make_csv_reader(text[:100_000], separator, strict=False)), HEADER_SEARCH_ROWS)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((row_count, width) for width, row_count in widths.items()), default=(0, 0))

    return max(",;\t|", key=score_separator)


def split_text(text: str, separator: str) -> Grid:
    grid: Grid = {}
    reader, row_number = _make_csv_reader(text, separator), 1
    try:
        for row in reader:
            # Two unmatched quotation marks in one column merge the rows between them into a single cell.
            merged_separator_count = (reader.line_num - row_number) * (len(row) - 1)
            if merged_separator_count > 1 and "".join(row).count(separator) == merged_separator_count:
                raise csv.Error("a quoted cell runs over whole rows")
            if row and (row[0].strip() or "".join(row).strip()):
                grid[row_number] = row
                if len(grid) % 1000 == 1 or len(row) > limits.MAX_COLUMNS:
                    limits.check_shape(len(grid) - HEADER_SEARCH_ROWS, len(row))
            row_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"Row {row_number} cannot be split into cells: {normalize_text(str(error))}.",
            "Look there for a quotation mark that is not closed or not doubled, or save the file again from a "
            "spreadsheet.",
        ) from None
    return grid


def read_parquet(path: Path, read_options: ReadOptions) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with translate_read_errors(path, pa.ArrowException), pq.ParquetFile(path) as file:
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        _check_decoded_size(file)
        # Ignore pandas' metadata, so that an id stored as the index is read as a column.
        frame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table.from_frame(frame.drop(columns="__index_level_0__", errors="ignore"), read_options.decimal)


def _check_decoded_size(file: Any) -> None:
    """Enforce the limits on decoded data, because dictionary encoding makes the size in the metadata an underestimate."""
    import pyarrow as pa

    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    limits.check_byte_count(sum(group.total_byte_size for group in groups))
    columns = [[group.column(index) for group in groups] for index in range(file.metadata.num_columns)]
    limits.check_cell_count(sum(chunk.num_values for chunks in columns for chunk in chunks))
    byte_count = 0
    for chunks in columns:
        if not chunks or "BYTE_ARRAY" not in chunks[0].physical_type:
            continue
        # A value is at most as long as its column chunk, which bounds the size of a batch.
        batch_size = max(1, limits.MAX_FILE_BYTES // max(1, *(chunk.total_uncompressed_size for chunk in chunks)))
        for batch in file.iter_batches(batch_size, columns=[chunks[0].path_in_schema], use_threads=False):
            byte_count += sum(
                (array.dictionary_decode() if pa.types.is_dictionary(array.type) else array).nbytes for array in batch
            )
            limits.check_byte_count(byte_count)
