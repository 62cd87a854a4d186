"""What a `Survey` says of its date, and of the changes since an earlier survey."""

from dataclasses import dataclass
from typing import Literal

DateSource = Literal["given", "points", "name", "header", "file", "table"]


@dataclass(frozen=True)
class SurveyDate:
    """When a survey's scan was made.

    Attributes:
        time: in ISO 8601, with the local time zone. If only the day is known, it is midnight.
        source: "given" by the user, the times of the "points", the "name" of the scan or of the
            survey's folder, the LAS "header", or when the scan's "file" or the survey's "table"
            was last saved.
    """

    time: str
    source: DateSource


@dataclass(frozen=True)
class CommonMotion:
    """The motion that most supports share, at the middle of the face and in the seam's plane.

    Attributes:
        kind: "still" if there is none; "advance" if it leads towards the coal; "shift" if it is
            small and in another direction; "frame" if it can only be a change of coordinates.
            A change of coordinates can mimic an advance or a shift, and hides any that there was.
        forward_m, left_m, up_m: towards the coal, to the left, and square to the seam.
        turn_deg: anticlockwise, seen from above.
        tilt_deg: positive if the left end has risen.
        stretch_percent: by how much the row has grown longer, which drift in a scan does.
        bend_mm: the largest departure of the common motion from a straight line.
    """

    kind: Literal["still", "advance", "shift", "frame"]
    forward_m: float = 0.0
    left_m: float = 0.0
    up_m: float = 0.0
    turn_deg: float = 0.0
    tilt_deg: float = 0.0
    stretch_percent: float = 0.0
    bend_mm: float = 0.0


@dataclass(frozen=True)
class SurveyComparison:
    """What has changed since an earlier survey. The lists hold support numbers.

    Attributes:
        earlier: the name of the earlier survey's folder or table.
        date: that of the earlier survey.
        new: by check, the supports that fail it now and passed it then.
        persisting: by check, those that fail it in both surveys.
        maybe_new: by check, those that fail it now, and were unknown, absent or unchecked then.
        cleared: by check, those that failed it then and pass it now.
        maybe_cleared: by check, those that failed it then, and are unknown or absent now.
        motion: what the supports have in common, or None if positions could not be compared.
        common_changes: by column, any change of height or angle that most supports share.
        moved: by column, the supports whose change stands out from the common one.
        least_listed: by column, the smallest change that `moved` lists among supports that were
            set anew, and so all changed a little. It is empty if only noise is left out.
        not_compared: by column, the supports that one of the two surveys does not show.
        only_earlier: the supports that have no row in this survey.
    """

    earlier: str
    date: SurveyDate
    new: dict[str, list[int]]
    persisting: dict[str, list[int]]
    maybe_new: dict[str, list[int]]
    cleared: dict[str, list[int]]
    maybe_cleared: dict[str, list[int]]
    motion: CommonMotion | None
    common_changes: dict[str, float]
    moved: dict[str, list[int]]
    least_listed: dict[str, float]
    not_compared: dict[str, list[int]]
    only_earlier: list[int]
