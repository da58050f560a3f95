"""Size limits. Input that exceeds one raises before it can exhaust memory."""

from riskbook.errors import UserError

MAX_FILE_BYTES = 200_000_000
MAX_LINE_BYTES = 1_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 2_000
MAX_CELLS = 25_000_000
MAX_CATEGORY_LEVELS = 1_000
# The number of most frequent levels that Table 1 and the stacked ensemble keep separate. The rest are pooled.
MAX_UNPOOLED_LEVELS = 20
MAX_EQUATION_LEVELS = 50
# Outside private/, no level name or statistic is reported for fewer patients than this.
MIN_REPORTABLE_COUNT = 5

_REDUCE_SIZE_FIX = "Save a copy with only the rows and columns that the study needs."


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise UserError(
            f"The data file holds more than the limit of {MAX_FILE_BYTES // 10**6} MB, unpacked.", _REDUCE_SIZE_FIX
        )


def check_shape(row_count: int, column_count: int, fix: str = _REDUCE_SIZE_FIX) -> None:
    for size, limit, dimension in ((row_count, MAX_ROWS, "rows"), (column_count, MAX_COLUMNS, "columns")):
        if size > limit:
            raise UserError(f"The table has more than the limit of {limit:,} {dimension}.", fix)
    check_cell_count(row_count * column_count, fix)


def check_cell_count(cell_count: int, fix: str = _REDUCE_SIZE_FIX) -> None:
    if cell_count > MAX_CELLS:
        raise UserError(f"The table has more than the limit of {MAX_CELLS:,} cells.", fix)


def check_lines(content: bytes) -> None:
    """Limit line length and count: splitting takes many times a line's size in memory, and blank lines take time too."""
    check_shape(max(content.count(b"\n"), content.count(b"\r")) // 10, 1)
    for start in range(0, len(content) - MAX_LINE_BYTES, MAX_LINE_BYTES):
        if max(content.find(terminator, start, start + MAX_LINE_BYTES) for terminator in (b"\n", b"\r")) < 0:
            raise UserError(
                f"The data file has a line of more than the limit of {MAX_LINE_BYTES // 10**6} MB.",
                "Check that it is a table, with a line for each row.",
            )
