"""Comparing a survey with an earlier survey of the same face, support by support."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from pointwright.errors import DataError
from pointwright.supports.changes import (
    CHANGES,
    MAX_MOVE_SD_M,
    add_changes,
    find_common_changes,
    find_exceptions,
)
from pointwright.supports.checks import CHECKS, MM_PER_M
from pointwright.supports.common_motion import (
    MIN_SUPPORTS,
    SIGNIFICANT_SDS,
    FaceMotion,
    MotionProfile,
    fit_motion,
)
from pointwright.supports.comparison import CommonMotion, SurveyComparison, SurveyDate
from pointwright.supports.dates import FIRM_SOURCES, date_to_seconds
from pointwright.supports.history import StoredSurvey, select_earlier
from pointwright.supports.measurement import Measurement, Status
from pointwright.supports.points import ScanTransform
from pointwright.supports.renumbering import check_numbering
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace, Support

MIN_ADVANCE_M = 0.25  # Half of the narrowest web.
_MAX_ADVANCE_M_PER_DAY = 30.0
_REAR_QUANTILE = 0.2
_SECONDS_PER_DAY = 86_400
# An advance may creep along the face, climb and turn by this much, and by a share of its length.
_MAX_CREEP_M, _MAX_CREEP_SHARE = 0.25, 0.2
_MIN_SHIFT_M, _MAX_SHIFT_M = 0.02, 1.0
# Beyond these, the two rows are not one face in one unit with z up.
_MAX_STRETCH = 0.05
_MAX_TILT_RAD = np.radians(5)


def compare_surveys(
    face: CheckedFace,
    history: Sequence[StoredSurvey],
    sheet: Sheet,
    transform: ScanTransform,
    notices: list[str],
) -> tuple[CheckedFace, list[StoredSurvey]]:
    """Compare the face with the latest survey before it, if any, and add to `notices`.

    Returns the face with its `SurveyComparison` and each support's `CHANGES`, and the earlier
    surveys that number the supports as it does, the oldest first.

    Raises:
        DataError: if the latest one numbers the supports in another way.
    """
    if not history:
        return face, []
    survey = face.survey
    *older, earlier = select_earlier(history, survey.date, notices)
    motion, moves = _measure_moves(face, earlier.supports, transform)
    check_numbering(face, earlier.supports, motion, sheet.centre_distance_m)
    common = None
    if motion and _is_one_face(motion):
        common = _classify_motion(
            motion, len(moves) * sheet.centre_distance_m, survey.date, earlier.date
        )
    elif not motion and any(not _is_significant(move).any() for move in moves.values()):
        common = CommonMotion("still")  # One of the few supports stands exactly where it did.
    else:
        moves = {}

    supports = [
        add_changes(one, earlier.supports.get(one.number), moves.get(one.number))
        for one in survey.supports
    ]
    numbers = np.array([one.number for one in supports])
    values, sd = np.array(
        [[(one.figures[name].value, one.figures[name].sd) for name in CHANGES] for one in supports]
    ).T
    shared = find_common_changes(values, sd)
    is_listed, least = find_exceptions(
        values - shared[:, None], sd, _find_advanced(values[0], common)
    )

    def by_column(table: np.ndarray) -> dict[str, list[int]]:
        return {
            name: numbers[own].tolist()
            for name, own in zip(CHANGES, table, strict=True)
            if own.any()
        }

    def find_faults(then: Status, now: Status) -> dict[str, list[int]]:
        return _find_faults(earlier.supports, {one.number: one for one in supports}, then, now)

    comparison = SurveyComparison(
        earlier=earlier.name,
        date=earlier.date,
        new=find_faults("pass", "fail"),
        persisting=find_faults("fail", "fail"),
        maybe_new=find_faults("unknown", "fail"),
        cleared=find_faults("fail", "pass"),
        maybe_cleared=find_faults("fail", "unknown"),
        motion=common,
        common_changes={name: float(v) for name, v in zip(CHANGES, shared, strict=True) if v},
        moved=by_column(is_listed),
        least_listed={name: float(v) for name, v in zip(CHANGES, least, strict=True) if v},
        not_compared=by_column(np.isnan(values)),
        only_earlier=sorted(earlier.supports.keys() - set(numbers.tolist())),
    )
    compared = face._replace(survey=replace(survey, supports=supports, comparison=comparison))
    return compared, [*_keep_same_numbering(face, older, sheet, transform, notices), earlier]


def _judge_check(support: Support | None, check: str) -> Status:
    """Return how a check came out. It is unknown if the support is absent, or was not checked."""
    if support is None:
        return "unknown"
    if check in support.faults:
        return "fail"
    if check in (*support.unknown, *support.not_checked):
        return "unknown"
    column = CHECKS[check].column if check in CHECKS else "x"  # What has a place is not missing.
    return "pass" if support.figures.get(column) else "unknown"


def _find_faults(
    earlier: Mapping[int, Support], later: Mapping[int, Support], then: Status, now: Status
) -> dict[str, list[int]]:
    """Return, by check, the supports whose result has gone from `then` to `now`."""
    found: dict[str, list[int]] = {}
    for number, support in sorted((later if now == "fail" else earlier).items()):
        for check in dict.fromkeys(support.faults):
            results = tuple(_judge_check(one.get(number), check) for one in (earlier, later))
            if results == (then, now):
                found.setdefault(check, []).append(number)
    return found


def _measure_moves(
    face: CheckedFace, earlier: Mapping[int, Support], transform: ScanTransform
) -> tuple[FaceMotion | None, dict[int, np.ndarray]]:
    """Return the motion of the supports that have a position in both surveys, and their moves.

    The moves are (3, 2) metres and deviations, forward, left and up, by support number. With too
    few supports there is no common motion, and none is taken out of them.
    """
    supports = face.survey.supports
    now, before = (
        _tabulate_positions(listed, transform)
        for listed in (supports, [earlier.get(one.number) for one in supports])
    )
    sd = np.hypot(now[..., 1], before[..., 1])
    rows = np.flatnonzero((sd <= MAX_MOVE_SD_M).all(axis=1)).tolist()
    now, before, sd, motion = now[rows], before[rows], sd[rows], None
    if len(rows) < MIN_SUPPORTS:
        moves, sd = (now - before)[..., 0] @ face.frame.T, np.sqrt(sd**2 @ face.frame.T**2)
    else:
        motion = fit_motion(before[..., 0], now[..., 0], sd, face.frame)
        moves = np.column_stack([profile.residuals for profile in motion[1:]])
        sd = np.column_stack([profile.sd for profile in motion[1:]])
    numbers = [supports[row].number for row in rows]
    return motion, dict(zip(numbers, np.stack([moves, sd], axis=2), strict=True))


def _tabulate_positions(supports: Iterable[Support | None], transform: ScanTransform) -> np.ndarray:
    """Return (N, 3, 2) positions and their deviations, in metres with z up."""
    positions = [
        transform.position_to_upright(
            [one.figures[axis] if one else Measurement() for axis in "xyz"]
        )
        for one in supports
    ]
    table = np.array([[(axis.value, axis.sd) for axis in position] for position in positions])
    return table * transform.metres_per_unit[:, None]


def _is_significant(table: np.ndarray) -> np.ndarray:
    """Return which of (..., 2) values and deviations are too large to be noise."""
    return np.abs(table[..., 0]) > SIGNIFICANT_SDS * table[..., 1]


def _find_advanced(forward_mm: np.ndarray, common: CommonMotion | None) -> np.ndarray:
    """Return which supports have advanced, from their (N,) moves beyond the common motion."""
    if common is None:
        return np.zeros(len(forward_mm), bool)
    start = -common.forward_m
    if common.kind == "frame":  # The rearmost may have stood still.
        start = np.nanquantile(forward_mm, _REAR_QUANTILE) / MM_PER_M
    return np.asarray(forward_mm / MM_PER_M - start > MIN_ADVANCE_M)


def _is_one_face(motion: FaceMotion) -> bool:
    """Return whether the rows fit each other. Any two supports would fit some turn."""
    if motion.turn and motion.forward.members < MIN_SUPPORTS - 1:
        return False
    return abs(motion.left.slope) < _MAX_STRETCH and abs(motion.up.slope) < _MAX_TILT_RAD


def _classify_motion(
    motion: FaceMotion, length: float, date: SurveyDate | None, earlier: SurveyDate
) -> CommonMotion:
    """Return the common motion of a face of this length, with the kind that best explains it."""
    turn, forward, left, up = motion
    is_dated = date is not None and {date.source, earlier.source} <= set(FIRM_SOURCES)
    seconds = date_to_seconds(date) - date_to_seconds(earlier) if date and is_dated else 0
    farthest = _MAX_ADVANCE_M_PER_DAY * max(seconds / _SECONDS_PER_DAY, 1)
    swing = abs(turn) * length / 2  # How far the turn moves an end of the face.
    across = max(abs(left.level), abs(up.level))

    kind: Literal["still", "advance", "shift", "frame"] = "frame"
    if all(_is_at_rest(profile) for profile in (forward, left, up)) and not turn:
        kind = "still"
    elif (
        MIN_ADVANCE_M < forward.level < farthest
        and across < _MAX_CREEP_M + _MAX_CREEP_SHARE * forward.level
        and swing < forward.level + _MAX_CREEP_M
        and abs(turn) < _MAX_TILT_RAD
    ):
        kind = "advance"
    elif max(abs(forward.level), across, swing) < _MAX_SHIFT_M:
        kind = "shift"
    return CommonMotion(
        kind,
        forward.level,
        left.level,
        up.level,
        turn_deg=float(np.degrees(turn)),
        tilt_deg=float(np.degrees(np.arctan(up.slope))),
        stretch_percent=100 * left.slope,
        bend_mm=MM_PER_M * max(forward.bend, left.bend, up.bend),
    )


def _is_at_rest(profile: MotionProfile) -> bool:
    return abs(profile.level) < max(_MIN_SHIFT_M, 2 * np.median(profile.sd))


def _keep_same_numbering(
    face: CheckedFace,
    surveys: Sequence[StoredSurvey],
    sheet: Sheet,
    transform: ScanTransform,
    notices: list[str],
) -> list[StoredSurvey]:
    """Return the surveys that number the supports as the face does, and name the others."""
    kept = []
    for survey in surveys:
        try:
            motion = _measure_moves(face, survey.supports, transform)[0]
            check_numbering(face, survey.supports, motion, sheet.centre_distance_m)
            kept.append(survey)
        except DataError:
            notices.append(f"The trends leave out {survey.name}, which has other support numbers.")
    return kept
