"""Tables in text files: CSV as spreadsheets save and open it, and whitespace-separated fields."""

import csv
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from jaxpose._io.files import describe_error
from jaxpose.errors import DataError

_TITLE_ROWS = 100
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class MissingHeaderError(DataError):
    """No row of a CSV file has the required columns."""


def read_csv_rows[Record](
    path: Path, required: Sequence[str], parse: Callable[[dict[str, str]], Record]
) -> Iterator[Record]:
    """Apply `parse` to each row, as a dict by lower-case heading.

    The header is the first row that has the `required` columns, which no row may leave empty. The
    file name and line number are added to any `DataError` from `parse`.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for delimiter in ",;\t":
                file.seek(0)
                rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                headings = ([c.strip().lower() for c in row] for row in islice(rows, _TITLE_ROWS))
                if header := next((row for row in headings if set(required) <= set(row)), None):
                    break
            else:
                names = f"{', '.join(required[:-1])} and {required[-1]}"
                raise MissingHeaderError(f"{path}: needs a header with the columns {names}")
            if repeated := [name for name, times in Counter(header).items() if name and times > 1]:
                raise DataError(f"{path}: the column {repeated[0]} appears twice")
            for row in rows:
                try:
                    if any(cells := list(map(str.strip, row))):
                        yield parse(_map_cells(header, cells, required))
                except DataError as error:
                    raise DataError(f"{path}, line {rows.line_num}: {error}") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: not a UTF-8 CSV file; save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise DataError(f"{path}: {describe_error(error)}") from error


def read_fields[Record](path: Path, parse: Callable[[list[str]], Record]) -> Iterator[Record]:
    """`parse` of each line's whitespace-separated fields, without blank lines and `#` comments."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, 1):
                try:
                    if (fields := line.split()) and not fields[0].startswith("#"):
                        yield parse(fields)
                except DataError as error:
                    raise DataError(f"{path}, line {line_number}: {error}") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: not UTF-8 text") from error
    except OSError as error:
        raise DataError(f"{path}: {describe_error(error)}") from error


def parse_number(text: str) -> float:
    """A cell's value, with a decimal point or comma; NaN if it is no number."""
    try:
        return float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    return cell.lstrip("'").startswith(_FORMULA)


def _map_cells(header: list[str], cells: list[str], required: Sequence[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise DataError("more cells than headings; quote any that hold the separator")
    columns = dict(zip(header, cells, strict=False))
    for name in required:
        if not columns.get(name):
            raise DataError(f"the {name} is empty")
    return columns
