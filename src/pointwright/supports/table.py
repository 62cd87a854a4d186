"""`supports.csv`, which holds numbers and fixed words only, so no cell can become a formula."""

import csv
import io
import math
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import cast, get_args

from pointwright.errors import FileError
from pointwright.io.atomic import atomic_write
from pointwright.io.lines import open_text
from pointwright.io.text.cells import find_decimal_mark, normalize_number
from pointwright.supports.checks import CHECKS
from pointwright.supports.comparison import DateSource, SurveyDate
from pointwright.supports.dates import UNIX_RANGE_S, date_from_seconds, date_to_seconds
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import POSTURE_COLUMNS, Support

TABLE_NAME = "supports.csv"
_DECIMALS = {"mm": 1, "deg": 3}
# A spreadsheet would rewrite a date as its country does, but it leaves a number alone.
_DATE_COLUMN, _DATE_SOURCE_COLUMN = "scanned_unix_s", "date_source"
_REQUIRED_COLUMNS = ("support", *POSTURE_COLUMNS)
_LARGEST_VALUES = {"height_m": 15} | dict.fromkeys(POSTURE_COLUMNS[4:], 180)
_MAX_TITLE_ROWS = 20
_MAX_TABLE_BYTES = 16 << 20


class NotATableError(FileError):
    """A file has no header of a table of supports."""


def write_table(supports: list[Support], path: Path, date: SurveyDate | None = None) -> None:
    """Write a row for each support, with the survey's date in the last two columns."""
    names = list(dict.fromkeys(name for support in supports[::-1] for name in support.figures))
    others = [name for name in names if name not in POSTURE_COLUMNS]
    header = ["support", *POSTURE_COLUMNS, "faults", "status", "unknown", "advanced", *others]
    header += [*(f"{name}_sd" for name in names), "state", "not_checked"]
    header += [_DATE_COLUMN, _DATE_SOURCE_COLUMN]
    dated = {_DATE_COLUMN: date_to_seconds(date), _DATE_SOURCE_COLUMN: date.source} if date else {}
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as stream,
    ):
        writer = csv.DictWriter(stream, header)
        writer.writeheader()
        writer.writerows(_format_cells(support) | dated for support in supports)


def _format_cells(support: Support) -> dict[str, object]:
    cells: dict[str, object] = {
        "support": support.number,
        "faults": " ".join(support.faults),
        "status": support.status,
        "unknown": " ".join(support.unknown),
        "advanced": {True: "yes", False: "no", None: ""}[support.advanced],
        "state": support.state,
        "not_checked": " ".join(support.not_checked),
    }
    for name, figure in support.figures.items():
        if figure:
            decimals = _DECIMALS.get(name.rpartition("_")[2], 4)
            cells[name] = f"{figure.value:z.{decimals}f}"
            cells[f"{name}_sd"] = f"{figure.sd:.{decimals}f}"
    return cells


def read_table(path: Path) -> tuple[dict[int, Support], SurveyDate | None]:
    """Return the supports by number, and any date, from a table that a spreadsheet may have saved.

    A check counts as unknown if the table no longer says how it came out.
    """
    try:
        with open_text(path) as stream:
            content = stream.read(_MAX_TABLE_BYTES + 1)
        if len(content) > _MAX_TABLE_BYTES:
            raise NotATableError(f"{path} is not a table of supports: it is over 16 MiB")
        rows = _read_rows(content.decode(errors="replace"), path)
    except OSError as error:
        raise FileError(f"cannot read the earlier survey {path}: {error.strerror}") from error
    except (csv.Error, UnicodeError) as error:
        raise NotATableError(f"{path} is not a table of supports: {error}") from error

    numbers = _TableNumbers(rows, path)
    columns = dict.fromkeys([*POSTURE_COLUMNS, *(check.column for check in CHECKS.values())])
    figures = {name: numbers.read_figures(name) for name in columns}
    # Releases that wrote no `state` passed supports that were left behind, as a second line.
    has_old_lines = any("state" not in r and r.get("advanced") == "yes" for r in rows.values())
    supports: dict[int, Support] = {}
    for line, row in rows.items():
        number = numbers.read(line, "support")
        if not number.is_finite() or number != number.to_integral_value() or abs(number) > 10**7:
            raise FileError(
                f"{path}, line {line}: support is {row['support']!r}, which is not a whole number"
            )
        if int(number) in supports:
            raise FileError(f"{path}, line {line}: support {int(number)} is repeated")
        faults, unknown, unchecked = (
            _find_checks(row.get(name, "")) for name in ("faults", "unknown", "not_checked")
        )
        if has_old_lines:
            unchecked.append("straightness")
        if not ({"faults", "unknown"} <= row.keys() or row.get("status", "").lower() == "pass"):
            unknown = [name for name in CHECKS if name not in faults]
        own = {name: column[line] for name, column in figures.items()}
        for name, most in _LARGEST_VALUES.items():
            if abs(own[name].value) > most:
                raise FileError(
                    f"{path}, line {line}: {name} is {row[name]!r}, which is impossible; a "
                    "spreadsheet may have taken the decimal point for a thousands separator"
                )
        supports[int(number)] = Support(
            int(number), "unknown", faults, unknown, None, own, unchecked
        )
    return supports, _read_date(rows, numbers)


def _find_checks(cell: str) -> list[str]:
    """Return the names of checks in a cell, to which someone may have added a remark."""
    return [word for word in re.findall(r"[a-z]+", cell.lower()) if word in (*CHECKS, "missing")]


def _read_rows(text: str, path: Path) -> dict[int, dict[str, str]]:
    """Return the cells of each support by the names of their columns, under the row's line."""
    lines = io.StringIO(text, newline=None).readlines()
    absent = _REQUIRED_COLUMNS[0]
    for start, line in enumerate(lines[:_MAX_TITLE_ROWS]):
        delimiter = max(",;\t|", key=line.count)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        names = [re.sub(r"\s+", "_", name.strip().lower()) for name in next(reader)]
        if len(lacking := [name for name in _REQUIRED_COLUMNS if name not in names]) == 0:
            break
        absent = lacking[0] if "support" in names else absent
    else:
        raise csv.Error(f"read as CSV, its header lacks {absent}")

    rows = {}
    for cells in reader:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise FileError(
                f"{path}, line {start + reader.line_num}: it has more cells than the header"
            )
        row = dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))
        # Without a number or a position, it is a blank row or a remark.
        if row["support"].isdigit() or any(re.search(r"\d", row[axis]) for axis in "xyz"):
            rows[start + reader.line_num] = row
    if not rows:
        raise FileError(f"{path} lists no supports")
    return rows


class _TableNumbers:
    """Reads the cells of a table as numbers, with the decimal mark that most of them have."""

    def __init__(self, rows: dict[int, dict[str, str]], path: Path) -> None:
        self._rows, self._path = rows, path
        marks = Counter(find_decimal_mark(row[n]) for row in rows.values() for n in POSTURE_COLUMNS)
        self._mark = max(".,", key=marks.__getitem__)

    def read(self, line: int, name: str) -> Decimal:
        """Return a cell's number with the digits that it has, or NaN if it is empty."""
        text = self._rows[line].get(name, "")
        if (number := normalize_number(text, self._mark)) is None:
            raise FileError(f"{self._path}, line {line}: {name} is {text!r}, which is not a number")
        return Decimal(number)

    def read_figures(self, name: str) -> dict[int, Measurement]:
        """Return a column's measurements by line. Their deviations include any rounding."""
        values = {line: self.read(line, name) for line in self._rows}
        exponents = [int(v.as_tuple().exponent) for v in values.values() if math.isfinite(v)]
        rounding = 10.0 ** min([*exponents, 0]) / math.sqrt(12)
        figures = dict.fromkeys(values, Measurement())
        for line, value in values.items():
            if math.isfinite(value):
                sd = float(self.read(line, f"{name}_sd"))
                known_sd = sd if math.isfinite(sd) else 0
                figures[line] = Measurement(float(value), math.hypot(known_sd, rounding))
        return figures


def _read_date(rows: dict[int, dict[str, str]], numbers: _TableNumbers) -> SurveyDate | None:
    """Return the date of the first row, unless a spreadsheet has cut it short, as in 1.8E+09."""
    line, row = next(iter(rows.items()))
    source = row.get(_DATE_SOURCE_COLUMN, "").lower()
    if source not in get_args(DateSource):
        return None
    seconds = numbers.read(line, _DATE_COLUMN)
    if not UNIX_RANGE_S[0] <= float(seconds) < UNIX_RANGE_S[1]:
        return None
    if int(seconds.as_tuple().exponent) > 1:
        return None
    return date_from_seconds(float(seconds), cast(DateSource, source))
