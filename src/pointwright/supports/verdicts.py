"""The result of each check of one support, with the reason where its value does not give it."""

from typing import Literal, NamedTuple

from pointwright.supports.checks import CHECKS, MM_PER_M
from pointwright.supports.face import FittedSupport
from pointwright.supports.measurement import Measurement, Status
from pointwright.supports.roof import RoofView
from pointwright.supports.runs import FAR_M

_BETWEEN_NEIGHBOURS = ("spacing", "step")
_MAX_CLEAR_GAP_SD_M = 0.035
# Beyond the limit on contact: how far a sound canopy may be under those beside it, where little
# roof shows, and where the roof is seen to be near.
_HANG_MARGIN_M = 0.05
_HANG_OVER_ROOF_M = 0.2


class Verdict(NamedTuple):
    """The result of one check."""

    result: Status | Literal["not checked"]
    reason: str = ""


_NO_FLOOR = Verdict("unknown", "no floor shows")


class Neighbourhood(NamedTuple):
    """What the rest of the face says about one support."""

    previous: FittedSupport | None
    """The support numbered before it. None for the first, and after one that is left out."""
    is_advancing: bool
    line_doubt: str
    """Why the scan cannot settle whether it is in line, or ""."""
    has_line: bool
    """False if it is set back by design, and the sheet does not say how far."""


def judge_support(
    one: FittedSupport,
    figures: dict[str, Measurement],
    ranges: dict[str, tuple[float, float]],
    around: Neighbourhood,
) -> dict[str, Verdict]:
    """Return the verdict of each check by its name, from the support's figures by their columns."""
    if one.is_missing:
        return {"missing": Verdict("fail", "a gap in plain view")}
    if one.unlike:
        return dict.fromkeys(CHECKS, Verdict("unknown", "of another type"))
    verdicts = {
        name: Verdict(figures.get(check.column, Measurement()).check_range(*ranges[name]))
        for name, check in CHECKS.items()
    }
    verdicts["straightness"] = _judge_straightness(
        verdicts["straightness"], figures["straightness_mm"], around
    )
    for name in _BETWEEN_NEIGHBOURS:
        if around.previous is None:
            verdicts[name] = Verdict("not checked")
        elif around.previous.is_missing:
            verdicts[name] = Verdict("not checked", "the support before is missing")
        elif around.previous.unlike and verdicts[name].result != "pass":
            verdicts[name] = Verdict("not checked", "the support before is of another type")
    lacks_floor = one.seam is not None and not one.seam.has_floor
    if one.posture.position is not None:
        limit = ranges["contact"][1] / MM_PER_M
        verdicts["contact"] = _judge_contact(verdicts["contact"], one.roof, limit, lacks_floor)
    # Without a floor, canopies that all pitch alike cannot be told from a dipping seam.
    if lacks_floor and verdicts["pitch"].result == "pass":
        verdicts["pitch"] = _NO_FLOOR
    return verdicts


def _judge_contact(by_limit: Verdict, roof: RoofView, limit: float, lacks_floor: bool) -> Verdict:
    if by_limit.result == "fail":
        # Canopies that all pitch alike leave a gap at one end, and touch at the other.
        return _NO_FLOOR if lacks_floor and not roof.hang > limit else by_limit
    is_clear = roof.gap.sd < _MAX_CLEAR_GAP_SD_M
    if roof.hang > limit + (_HANG_OVER_ROOF_M if is_clear else _HANG_MARGIN_M):
        return Verdict("unknown", "it hangs under its neighbours")
    if not roof.gap:
        return Verdict("not checked", "no roof shows")
    if by_limit.result == "unknown" and roof.gap.value < limit and not is_clear:
        return Verdict("not checked", "too little roof shows")
    return by_limit


def _judge_straightness(by_limit: Verdict, offset: Measurement, around: Neighbourhood) -> Verdict:
    if not around.has_line:
        return Verdict("not checked", "the sheet gives no set_back_m")
    if around.line_doubt:
        return Verdict("unknown", around.line_doubt)
    if around.is_advancing:
        return Verdict("not checked", "in mid-advance")
    if by_limit.result == "fail" and abs(offset.value) > FAR_M * MM_PER_M:
        return Verdict("fail", "pushed ahead" if offset.value > 0 else "left behind")
    return by_limit
