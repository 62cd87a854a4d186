"""A line's cells, and what each one holds."""

import csv
import re

SEPARATORS = (";", "|", "\t", ",", None)
"""In the order in which they are tried. None stands for any run of blanks."""

_PLAIN = re.compile(
    r"[-+\u2212]?(\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf(inity)?)", re.I
)
# Thousands, where the cell itself leaves no doubt: by blanks, twice, or before the decimal mark.
_GROUPED = re.compile(
    r"[-+]?\d{1,3}(?:([ '\xa0\u202f])\d{3}(?:\1\d{3})*(?:[.,]\d+)?"
    r"|([.,])\d{3}(?:(?:\2\d{3})+|(?:\2\d{3})*(?!\2)[.,]\d+))"
)
_MISSING = re.compile(r"|#?n/?a|null|none|-?nan(\(ind\))?|-?1[.,]#(qnan|ind)0*", re.I)
# A spreadsheet's errors, such as #REF!, are cells.
_COMMENT = re.compile(r'\s*"?(//|#(?!N/A|[A-Z/0]+[!?]))')
_NUMBERED = re.compile(r'\s*"?#[\w-]*\d')

CODE = r"(?m)^ *(?:0[0-9]+|[0-9]+[eE][0-9]+) *$"
"""A cell that reads as a number, but that no program writes as one: 007 or 1E5."""


def decode_text(content: bytes) -> str:
    """Return UTF-8 as text, in which bytes of any other encoding stay as they are."""
    return content.decode(errors="surrogateescape")


def encode_text(text: str) -> bytes:
    """Return the bytes that `decode` took this text from."""
    return text.encode(errors="surrogateescape")


def split_line(line: str, separator: str | None, strip: bool = True) -> list[str]:
    """Return the cells of a line, without their quotes and, with `strip`, their outer blanks."""
    if '"' not in line:
        row = line.split(separator)
    else:
        if separator is None:
            line = line.replace("\t", " ").strip()
        skip_blanks = strip or separator is None or f'{separator} "' in line
        row = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=skip_blanks))
    return [cell.strip() for cell in row] if strip else row


def ends_in_quotes(line: str, separator: str | None) -> bool:
    """Return whether the line's last cell starts with a quote that is not closed."""
    if line.count('"') % 2 == 0:
        return False
    return re.search(rf'(^|{re.escape(separator or " ")})"([^"]|"")*\Z', line) is not None


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def is_numbered(line: str) -> bool:
    """Return whether a line starts with a name such as #12, which need not be a comment."""
    return _NUMBERED.match(line) is not None


def is_number(cell: str, separator: str | None = None) -> bool:
    """Between commas, "2 345" is more likely the end of 1,2 and the start of 345,6."""
    grouped = _GROUPED.fullmatch(cell) and not (separator == "," and " " in cell)
    return bool(grouped or _PLAIN.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def parse_point_count(cells: list[str]) -> int | None:
    """The number of points, if the line holds nothing else."""
    filled = [cell for cell in cells if cell]
    found = re.fullmatch(r"(\d{1,30})(\.0*)?", filled[0]) if len(filled) == 1 else None
    return int(found[1]) if found else None


def find_decimal_mark(cell: str) -> str:
    """A number's last point or comma, unless that groups thousands; or nothing."""
    marks = re.findall("[.,]", cell)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""


def normalize_number(cell: str, mark: str) -> str | None:
    """The number as programs write it, in a file with this decimal mark; None if it is none."""
    if is_missing(cell):
        return "nan"
    if not is_number(cell) or find_decimal_mark(cell) not in ("", mark):
        return None
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1] or grouped[2], "")
    return cell.replace(",", ".").replace("\u2212", "-")
