"""The earlier surveys that `since` names: one survey, or a folder of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pointwright.errors import FileError
from pointwright.io.formats import StrPath
from pointwright.supports.comparison import SurveyDate
from pointwright.supports.dates import (
    FIRM_SOURCES,
    date_from_seconds,
    date_to_seconds,
    find_date_in_names,
)
from pointwright.supports.survey import Support
from pointwright.supports.table import TABLE_NAME, NotATableError, read_table

MAX_EARLIER_SURVEYS = 30  # More would crowd a plot.


class StoredSurvey(NamedTuple):
    """A survey as its table has it."""

    name: str
    date: SurveyDate
    supports: dict[int, Support]
    """By their numbers."""


def find_tables(since: StrPath | None, out: StrPath | None) -> list[Path]:
    """Return the tables of a survey, or of the surveys in a folder, other than the one in `out`.

    A folder may hold the surveys' own folders, or their tables under any names.
    """
    if not since:
        return []
    path = Path(since)
    if path.is_file():
        return [path]
    if (path / TABLE_NAME).exists():
        return [path / TABLE_NAME]
    own = out and Path(out, TABLE_NAME).resolve()
    found = sorted([*path.glob(f"*/{TABLE_NAME}"), *path.glob("*.[cC][sS][vV]")])
    if not (tables := [table for table in found if table.resolve() != own]):
        reason = f"no {TABLE_NAME} is in it or in its folders" if path.is_dir() else "no such file"
        raise FileError(f"cannot read the earlier survey {path}: {reason}")
    return tables


def read_history(tables: Sequence[Path], notices: list[str]) -> list[StoredSurvey]:
    """Return the surveys, the oldest first. `notices` counts the files that are no surveys.

    Raises:
        FileError: if a survey's table is damaged, or none of the files is a survey.
    """
    surveys, others = [], []
    for table in tables:
        try:
            survey = _read_survey(table)
            surveys.append(((date_to_seconds(survey.date), table.stat().st_mtime), survey))
        except NotATableError:
            others.append(table.name)
            if table.name == TABLE_NAME or len(others) == len(tables):
                raise
    if others:
        notices.append(f"Passed over, as they are no tables of supports: {', '.join(others)}.")
    return [survey for _, survey in sorted(surveys, key=lambda pair: pair[0])]


def select_earlier(
    history: Sequence[StoredSurvey], date: SurveyDate | None, notices: list[str]
) -> list[StoredSurvey]:
    """Return the latest surveys that are not known to follow `date`, and add to `notices`."""
    later = [
        date is not None
        and {date.source, survey.date.source} <= set(FIRM_SOURCES)
        and date_to_seconds(survey.date) > date_to_seconds(date)
        and not (date.time[:10] == survey.date.time[:10] and "T00:00:00" in date.time)
        for survey in history
    ]
    if all(later):
        notices.append(f"{history[0].name} is dated after this scan, so the changes run backwards.")
        return [history[0]]
    if any(later):
        notices.append(f"Surveys left out, as they are dated after this scan: {sum(later)}.")
    earlier = [survey for survey, is_later in zip(history, later, strict=True) if not is_later]
    if len(earlier) > MAX_EARLIER_SURVEYS:
        notices.append(f"The trends show the last {MAX_EARLIER_SURVEYS} of {len(earlier)} surveys.")
    return earlier[-MAX_EARLIER_SURVEYS:]


def _read_survey(table: Path) -> StoredSurvey:
    """Read a table. One without a firm date takes it from its name, if that holds one."""
    supports, date = read_table(table)
    name = table.resolve().parent.name if table.name == TABLE_NAME else table.name
    if date is None or date.source not in FIRM_SOURCES:
        date = find_date_in_names([name]) or date
    return StoredSurvey(name, date or date_from_seconds(table.stat().st_mtime, "table"), supports)
