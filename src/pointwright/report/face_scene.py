"""The 3D view of a face: its points, the outlines of the fitted solids, and the cameras."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.sampling import is_inside_box, uniform_subsample, voxel_downsample
from pointwright.report.face_mesh import STATUS_COLOURS, outline_parts
from pointwright.report.palette import GREY, MINT, SAND, SKY
from pointwright.report.scene import Camera, Colouring, LegendEntry, Lines, Marker, Panel, Scene
from pointwright.supports.points import LEG, OTHER, PART_IDS
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace

_PARTS = [
    LegendEntry(name, colour, shown=part != OTHER)  # The coal wall would hide the rest.
    for part, (name, colour) in enumerate(zip(PART_IDS.names, (SAND, SKY, MINT, GREY), strict=True))
]
_MAX_POINTS_BY_PART = (150_000, 200_000, 80_000, 150_000)
_POINT_SPACING_M = 0.035
_SUPPORTS_IN_VIEW = 13


class FaultView(NamedTuple):
    """A camera for a picture on paper, and the numbers of the failed supports that it shows."""

    camera: Camera
    numbers: list[int]


class FaceView(NamedTuple):
    """The scene of a face, with what the report needs to show one support or every fault."""

    scene: Scene
    outlines: dict[int, tuple[int, int, int]]
    """By support number: which of the scene's lines outline it, and their first and end rows."""
    faults: list[FaultView]


def build_face_view(
    checked: CheckedFace, sheet: Sheet, xyz: np.ndarray, parts: np.ndarray
) -> FaceView:
    """Return the view in the face's own frame, so that it is level at any heading and dip."""
    frame, supports = checked.frame, checked.survey.supports
    tops = _locate_supports(checked, sheet)
    if tops is None:
        places, tops = {}, np.array([xyz[parts == LEG].mean(axis=0) + frame[2]]) @ frame.T
    else:
        places = {support.number: top for support, top in zip(supports, tops, strict=True)}
    seen = tops[[bool(one.pair) for one in checked.fitted]] if places else tops
    reach = sheet.height_range_m[1] + sheet.canopy_length_m
    box = np.array([seen.min(axis=0) - reach, seen.max(axis=0) + reach])
    shown, colouring = _select_points(xyz, parts, frame, box)

    # Where labels would overlap, the first are the ones drawn.
    worst_first = sorted(supports, key=lambda one: ("fail", "unknown", "pass").index(one.status))
    above = np.array([0, 0, sheet.canopy_thickness_m + 0.5])
    marks = [
        Marker(str(one.number), STATUS_COLOURS[one.status], places[one.number] + above)
        for one in worst_first
        if places
    ]
    groups: list[list[int]] = []
    for number in checked.survey.numbers("fail") if places else ():
        if not groups or number - groups[-1][0] >= _SUPPORTS_IN_VIEW:
            groups.append([])
        groups[-1].append(number)
    faults = [
        FaultView(_place_camera(tops, (places[own[0]][1] + places[own[-1]][1]) / 2, sheet), own)
        for own in groups
    ]
    lines, outlines = _outline_supports(checked, sheet)
    scene = Scene(
        xyz=shown,
        box=box,
        colourings=[colouring],
        chosen=colouring,
        panels=[Panel("", np.ones(len(shown), bool))],
        camera=faults[0].camera if faults else _place_camera(seen, seen[0, 1], sheet),
        lines=lines,
        marks=marks,
    )
    return FaceView(scene, outlines, faults)


def _locate_supports(checked: CheckedFace, sheet: Sheet) -> np.ndarray | None:
    """Return the (N, 3) tops of the legs in the frame, or None if no support shows.

    One that does not show is placed by its neighbours.
    """
    numbers = np.array([support.number for support in checked.survey.supports])
    is_seen = np.array([bool(one.pair) for one in checked.fitted])
    if not is_seen.any():
        return None
    nominal = np.outer(numbers, (0, checked.direction * sheet.centre_distance_m, 0))
    seen = np.array([one.pair.top for one in checked.fitted if one.pair]) @ checked.frame.T
    offsets = [np.interp(numbers, numbers[is_seen], axis) for axis in (seen - nominal[is_seen]).T]
    return nominal + np.column_stack(offsets)


def _select_points(
    xyz: np.ndarray, parts: np.ndarray, frame: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, Colouring]:
    """Return a sample of each part's points within the box, in the frame, and their colours."""
    shown = []
    for part, most in enumerate(_MAX_POINTS_BY_PART):
        points = uniform_subsample(xyz[parts == part], 4 * most) @ frame.T
        shown.append(
            uniform_subsample(
                voxel_downsample(points[is_inside_box(points, box)], _POINT_SPACING_M), most
            )
        )
    codes = np.arange(len(shown)).repeat([len(points) for points in shown])
    return np.concatenate(shown), Colouring.from_legend("part", "Part", codes, _PARTS)


def _outline_supports(
    checked: CheckedFace, sheet: Sheet
) -> tuple[list[Lines], dict[int, tuple[int, int, int]]]:
    """Return the edges of the fitted solids, grouped by status, and those of each support."""
    lines: list[Lines] = []
    outlines = {}
    for status, colour in STATUS_COLOURS.items():
        edges, end = [], 0
        for support, one in zip(checked.survey.supports, checked.fitted, strict=True):
            if one.pair and support.status == status:
                edges.append(np.concatenate(outline_parts(one, sheet)) @ checked.frame.T)
                outlines[support.number] = (len(lines), end, end := end + len(edges[-1]))
        if edges:
            entry = LegendEntry(f"fitted: {status}", colour)
            lines.append(Lines(entry, np.concatenate(edges), pixels=3 if status == "fail" else 1))
    return lines, outlines


def _place_camera(tops: np.ndarray, along: float, sheet: Sheet) -> Camera:
    """Return a camera that looks at the stretch of the face around this place along it."""
    (first, last), height = np.percentile(tops[:, 1], (0, 100)), sheet.height_range_m[1]
    length = min(last - first, _SUPPORTS_IN_VIEW * sheet.centre_distance_m)
    middle = min(max(along, first + length / 2), last - length / 2)
    target = tops[np.abs(tops[:, 1] - middle).argmin()] * (1, 0, 1)
    target += (0, middle + 0.07 * length, -0.2 * height)
    distance = max(1.15 * length + 5, 4.5 * height)
    return Camera(32, -4, target, distance, plan_azimuth=180)
