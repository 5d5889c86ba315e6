"""Delimited text as people and spreadsheets save it."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from stream_sba.errors import SbaError

MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_SEPARATORS = "\t;, "
_LINES_TO_JUDGE = 200
_NUMBERS = re.compile(r'[\s"]*[-+]?\.?\d')


class Row(NamedTuple):
    line: int
    cells: list[str]
    decimal_comma: bool  # whether a comma in a number can be its decimal point

    def number(self, cell: str) -> float:
        try:
            return float(cell.replace(",", ".") if self.decimal_comma else cell)
        except ValueError:
            raise SbaError(f"line {self.line}: expected a number, found {cell[:40]!r}") from None

    def numbers(self, cells: list[str]) -> list[float]:
        """With NaN for those that are missing."""
        try:
            return list(map(float, cells))
        except ValueError:
            return [math.nan if cell.lower() in MISSING else self.number(cell) for cell in cells]

    def is_number(self, cell: str) -> bool:
        try:
            self.number(cell)
        except SbaError:
            return False
        return True


def read_rows(path: Path) -> Iterator[Row]:
    """The rows with their cells stripped, and without empty lines or `#` comments. A row of empty cells stays."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from _rows(file, _LINES_TO_JUDGE)


def stream_rows(lines: Iterator[str]) -> Iterator[Row]:
    """The same, without waiting for more than two lines of numbers."""
    return _rows(lines, 2)


def _rows(lines: Iterator[str], numeric: int) -> Iterator[Row]:
    try:
        head = []
        for line in islice(lines, _LINES_TO_JUDGE):
            head.append(line)
            if not (numeric := numeric - bool(_NUMBERS.match(line))):
                break
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(head, candidate))
        lines = chain(head, lines) if separator != " " else (line.strip() for line in chain(head, lines))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in reader:
            cells = [cell.strip() for cell in row]
            if cells not in ([], [""]) and not cells[0].startswith("# "):
                yield Row(reader.line_num, cells, separator != ",")
    except UnicodeDecodeError:
        raise SbaError("not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')") from None
    except csv.Error as error:
        raise SbaError(f"not a table: {error}") from error


def _regularity(lines: list[str], separator: str) -> float:
    """How many rows this separator cuts into equally many cells. Spaces count only when nothing else does."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    rows = max(widths.values(), default=0)
    return rows / 3 if separator == " " else rows
