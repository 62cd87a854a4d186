"""Splitting a line of text into cells, and recognising numbers, missing values and comments."""

import csv
import re

SEPARATORS = (";", "|", "\t", ",", None)
"""The separators in the order in which they are tried. None stands for any run of blanks."""

_PLAIN = re.compile(
    r"[-+\u2212]?(\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf(inity)?)", re.I
)
# A number with thousands separators that cannot be a decimal mark: they are blanks, or there are
# two of them, or a decimal mark follows.
_GROUPED = re.compile(
    r"[-+]?\d{1,3}(?:([ '\xa0\u202f])\d{3}(?:\1\d{3})*(?:[.,]\d+)?"
    r"|([.,])\d{3}(?:(?:\2\d{3})+|(?:\2\d{3})*(?!\2)[.,]\d+))"
)
_MISSING = re.compile(r"|#?n/?a|null|none|-?nan(\(ind\))?|-?1[.,]#(qnan|ind)0*", re.I)
# A spreadsheet's error values, such as #REF!, do not start a comment.
_COMMENT = re.compile(r'\s*"?(//|#(?!N/A|[A-Z/0]+[!?]))')
_NUMBERED = re.compile(r'\s*"?#[\w-]*\d')

CODE = r"(?m)^ *(?:0[0-9]+|[0-9]+[eE][0-9]+) *$"
"""The pattern of a code: a cell such as 007 or 1E5, which programs do not write for a number."""


def decode_text(content: bytes) -> str:
    """Decode UTF-8. Other bytes become surrogates, so that `encode_text` gives them back."""
    return content.decode(errors="surrogateescape")


def encode_text(text: str) -> bytes:
    """Return the bytes from which `decode_text` made this text."""
    return text.encode(errors="surrogateescape")


def decode_lines(lines: list[bytes]) -> list[str]:
    """Return the lines as text, without their line ends."""
    return [decode_text(line).rstrip("\r\n") for line in lines]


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
    """Return whether a line starts with `#` or `//`."""
    return _COMMENT.match(line) is not None


def is_numbered(line: str) -> bool:
    """Return whether a line starts with a name such as #12, which need not be a comment."""
    return _NUMBERED.match(line) is not None


def is_number(cell: str, separator: str | None = None) -> bool:
    """Return whether a cell is a number, with either decimal mark and any thousands separator.

    In a file separated by commas, "2 345" is no number: it is more likely the end of 1,2 and the
    start of 345,6.
    """
    grouped = _GROUPED.fullmatch(cell) and not (separator == "," and " " in cell)
    return bool(grouped or _PLAIN.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, or a word for a missing value such as NaN or n/a."""
    return _MISSING.fullmatch(cell) is not None


def parse_point_count(cells: list[str]) -> int | None:
    """Return the whole number of a line that holds nothing else, as in PTS, or else None."""
    filled = [cell for cell in cells if cell]
    found = re.fullmatch(r"(\d{1,30})(\.0*)?", filled[0]) if len(filled) == 1 else None
    return int(found[1]) if found else None


def find_decimal_mark(cell: str) -> str:
    """Return a number's last point or comma, or "" if it has none or that separates thousands."""
    marks = re.findall("[.,]", cell)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else ""


def normalize_number(cell: str, mark: str) -> str | None:
    """Return a cell as Python spells numbers, or None if it is no number with this decimal mark."""
    if is_missing(cell):
        return "nan"
    if not is_number(cell) or find_decimal_mark(cell) not in ("", mark):
        return None
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1] or grouped[2], "")
    return cell.replace(",", ".").replace("\u2212", "-")
