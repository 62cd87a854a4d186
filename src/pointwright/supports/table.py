"""`supports.csv`, which holds numbers and fixed words only, so no cell can become a formula."""

import csv
import math
from pathlib import Path

from pointwright.errors import FileError
from pointwright.io.atomic import atomic_write
from pointwright.io.formats import StrPath
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import POSTURE_COLUMNS, Support

TABLE_NAME = "supports.csv"
_DECIMALS = {"mm": 1, "deg": 3}


def table_in(survey: StrPath) -> Path:
    """The table of a survey that is named by its folder, or by the table itself."""
    return Path(survey) if Path(survey).is_file() else Path(survey, TABLE_NAME)


def write_table(supports: list[Support], path: Path) -> None:
    names = list(dict.fromkeys(name for support in supports[::-1] for name in support.figures))
    others = [name for name in names if name not in POSTURE_COLUMNS]
    header = ["support", *POSTURE_COLUMNS, "faults", "status", "unknown", "advanced", *others]
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as stream,
    ):
        writer = csv.DictWriter(stream, [*header, *(f"{name}_sd" for name in names)])
        writer.writeheader()
        writer.writerows(map(_cells, supports))


def _cells(support: Support) -> dict[str, object]:
    cells: dict[str, object] = {
        "support": support.number,
        "faults": " ".join(support.faults),
        "status": support.status,
        "unknown": " ".join(support.unknown),
        "advanced": {True: "yes", False: "no", None: ""}[support.advanced],
    }
    for name, figure in support.figures.items():
        if figure:
            decimals = _DECIMALS.get(name.rpartition("_")[2], 4)
            cells[name] = f"{figure.value:z.{decimals}f}"
            cells[f"{name}_sd"] = f"{figure.sd:.{decimals}f}"
    return cells


def read_table(path: Path) -> dict[int, Support]:
    """Each support's posture and faults, from a table that a spreadsheet may have saved."""
    try:
        return _supports(path.read_text("utf-8-sig", errors="replace").splitlines() or [""], path)
    except OSError as error:
        raise FileError(f"cannot read the earlier survey {path}: {error.strerror}") from error
    except csv.Error as error:
        raise FileError(f"{path} is not a table of supports: {error}") from error


def _supports(lines: list[str], path: Path) -> dict[int, Support]:
    delimiter = max(",;\t", key=lines[0].count)
    rows = csv.DictReader(lines, delimiter=delimiter, restval="", skipinitialspace=True)
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
    if absent := [name for name in ("support", *POSTURE_COLUMNS) if name not in rows.fieldnames]:
        raise csv.Error(f"read as CSV in UTF-8, its first line lacks {absent[0]}")
    supports: dict[int, Support] = {}
    for row in rows:
        if not any(row[name].strip() for name in ("support", *POSTURE_COLUMNS)):
            continue
        try:
            support = _support(row, decimal_comma=delimiter != ",")
        except ValueError as error:
            raise FileError(f"{path}, line {rows.line_num}: {error}") from error
        if supports.setdefault(support.number, support) is not support:
            raise FileError(f"{path}, line {rows.line_num}: support {support.number} is repeated")
    return supports


def _support(row: dict[str, str], decimal_comma: bool) -> Support:
    def number(name: str, blank: float) -> float:
        text = row.get(name, "").strip()
        try:
            return float(text.replace(",", ".") if decimal_comma else text) if text else blank
        except ValueError:
            raise ValueError(f"{name} is {text!r}, which is not a number") from None

    if None in row:
        raise ValueError("it has more cells than the first line has names")
    if not number("support", math.nan).is_integer():
        raise ValueError(f"support is {row['support']!r}, which is not a whole number")
    figures = {n: Measurement(number(n, math.nan), number(f"{n}_sd", 0)) for n in POSTURE_COLUMNS}
    faults = row.get("faults", "").split()
    return Support(int(number("support", 0)), "unknown", faults, [], None, figures)
