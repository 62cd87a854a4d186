"""The report on a longwall face, as one HTML page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointwright.report import change_text, face_formats, face_plots, face_text
from pointwright.report.face_mesh import STATUS_COLOURS
from pointwright.report.face_plan import CELL_WIDTH, lay_out_plan
from pointwright.report.face_scene import build_face_view
from pointwright.report.face_trends import lay_out_trends
from pointwright.report.page import write_page
from pointwright.supports.changes import CHANGES
from pointwright.supports.checks import CHECKS
from pointwright.supports.history import StoredSurvey
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace

_CLOSE_VIEW_HEIGHTS = 3.5  # The camera's distance from a chosen support.


def write_face_page(
    checked: CheckedFace,
    sheet: Sheet,
    history: Sequence[StoredSurvey],
    xyz: np.ndarray,
    parts: np.ndarray,
    path: Path,
) -> None:
    """Write the report. `xyz` are the (N, 3) fitted points in metres, and `parts` their parts."""
    survey, view = checked.survey, build_face_view(checked, sheet, xyz, parts)
    xs = face_plots.place_numbers(checked, [support.number for support in survey.supports])
    script = {
        "supports": {
            one.number: {
                "status": one.status,
                "why": face_text.explain_status(survey, one),
                "x": x,
                "outline": view.outlines.get(one.number),
            }
            for one, x in zip(survey.supports, xs, strict=True)
        },
        "distance": _CLOSE_VIEW_HEIGHTS * sheet.height_range_m[1],
        "faultViews": [
            {
                "caption": face_formats.name_supports(numbers).capitalize(),
                "camera": {k: np.asarray(v).tolist() for k, v in camera._asdict().items()},
            }
            for camera, numbers in view.faults
        ],
    }
    write_page(
        "face.html",
        view.scene,
        path,
        survey=survey,
        history=history,
        script=script,
        words=face_text,
        formats=face_formats,
        change_words=change_text,
        checks=CHECKS,
        changes=CHANGES,
        colours=STATUS_COLOURS,
        plan=lay_out_plan(checked, sheet),
        cell_width=CELL_WIDTH,
        plots=face_plots.lay_out_plots(checked),
        trends=lay_out_trends(survey, history) if len(history) > 1 else [],
        plot_height=face_plots.PLOT_HEIGHT,
        is_crowded=len(survey.supports) > face_plots.CROWDED_SUPPORTS,
    )
