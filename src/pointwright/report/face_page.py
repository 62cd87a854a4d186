"""The report on a longwall face: one page that needs nothing outside itself."""

from pathlib import Path

import numpy as np

from pointwright.geometry.sampling import is_inside_box, uniform_subsample, voxel_downsample
from pointwright.report import face_drawings, face_text
from pointwright.report.face_mesh import STATUS_COLOURS, outline_parts
from pointwright.report.page import write_page
from pointwright.report.palette import GREY, MINT, SAND, SKY
from pointwright.report.scene import Camera, Colouring, LegendEntry, Lines, Marker, Panel, Scene
from pointwright.supports.movement import CHANGES, significant_changes
from pointwright.supports.points import LEG, OTHER, PART_IDS
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace, Support

_PARTS = [
    LegendEntry(name, colour, shown=part != OTHER)  # The coal wall would hide the rest.
    for part, (name, colour) in enumerate(zip(PART_IDS.names, (SAND, SKY, MINT, GREY), strict=True))
]
_MAX_POINTS_BY_PART = (150_000, 200_000, 80_000, 150_000)
_POINT_SPACING_M = 0.035


def write_face_page(
    checked: CheckedFace,
    sheet: Sheet,
    earlier: dict[int, Support] | None,
    xyz: np.ndarray,
    parts: np.ndarray,
    path: Path,
) -> None:
    """`xyz` and `parts` are the (N, 3) points that were fitted and their (N,) parts."""
    survey = checked.survey
    write_page(
        "face.html",
        _build_face_scene(checked, sheet, xyz, parts),
        path,
        survey=survey,
        sheet=sheet,
        earlier=earlier,
        words=face_text,
        changes=CHANGES,
        moved=[(one, found) for one in survey.supports if (found := significant_changes(one))],
        colours=STATUS_COLOURS,
        plan=face_drawings.lay_out_plan(checked, sheet),
        plots=face_drawings.lay_out_plots(checked),
    )


def _build_face_scene(
    checked: CheckedFace, sheet: Sheet, xyz: np.ndarray, parts: np.ndarray
) -> Scene:
    """The face in its own frame, so that it lies level whatever its heading and dip."""
    frame = checked.frame
    fitted = [
        (support, one)
        for support, one in zip(checked.survey.supports, checked.fitted, strict=True)
        if one.pair
    ]
    seen = [one.pair.top for _, one in fitted if one.pair]
    tops = np.array(seen or [xyz[parts == LEG].mean(axis=0) + frame[2]]) @ frame.T
    reach = sheet.height_range_m[1] + sheet.canopy_length_m
    box = np.array([tops.min(axis=0) - reach, tops.max(axis=0) + reach])
    shown, colouring = _select_points(xyz, parts, frame, box)

    above = np.array([0, 0, sheet.canopy_thickness_m + 0.5])
    marks = [
        Marker(str(support.number), STATUS_COLOURS[support.status], top + above)
        for (support, _), top in zip(fitted, tops, strict=False)
    ]
    # Where labels would overlap, those of faults are the ones drawn.
    marks.sort(key=lambda mark: mark.colour != STATUS_COLOURS["fail"])
    camera = _place_camera(tops, marks[0].xyz if marks else tops[0], sheet)
    panels, lines = [Panel("", np.ones(len(shown), bool))], _outline_supports(checked, sheet)
    return Scene(shown, box, [colouring], colouring, panels, camera, lines=lines, marks=marks)


def _select_points(
    xyz: np.ndarray, parts: np.ndarray, frame: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, Colouring]:
    """Enough of each part's points within the box, turned into the frame."""
    shown = []
    for part, most in enumerate(_MAX_POINTS_BY_PART):
        points = uniform_subsample(xyz[parts == part], 4 * most) @ frame.T
        shown.append(
            uniform_subsample(
                voxel_downsample(points[is_inside_box(points, box)], _POINT_SPACING_M), most
            )
        )
    codes = np.arange(len(shown)).repeat([len(points) for points in shown])
    return np.concatenate(shown), Colouring.of_entries("part", "Part", codes, _PARTS)


def _outline_supports(checked: CheckedFace, sheet: Sheet) -> list[Lines]:
    """The edges of the fitted solids, by their supports' status."""
    lines = []
    for status, colour in STATUS_COLOURS.items():
        edges = [
            outline @ checked.frame.T
            for support, one in zip(checked.survey.supports, checked.fitted, strict=True)
            if one.pair and support.status == status
            for outline in outline_parts(one, sheet)
        ]
        if edges:
            entry = LegendEntry(f"fitted: {status}", colour)
            lines.append(Lines(entry, np.concatenate(edges), pixels=3 if status == "fail" else 1))
    return lines


def _place_camera(tops: np.ndarray, subject: np.ndarray, sheet: Sheet) -> Camera:
    """On the stretch of the face that holds the subject."""
    (first, last), height = np.percentile(tops[:, 1], (0, 100)), sheet.height_range_m[1]
    length = min(last - first, 12 * sheet.centre_distance_m)
    middle = min(max(subject[1], first + length / 2), last - length / 2)
    target = tops[np.abs(tops[:, 1] - middle - 0.07 * length).argmin()] - (0, 0, 0.2 * height)
    distance = max(1.1 * length + 4, 4.5 * height)
    return Camera(32, -4, target, distance, plan_azimuth=180)
