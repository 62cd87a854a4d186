"""All that a scorer needs to know of a simulated face, as the contents of truth.json."""

from typing import Any

import numpy as np

from pointwright.geometry.transforms import transform_points
from pointwright.supports.simulation.defects import FaultyScan, PlantedDefect
from pointwright.supports.simulation.face import FaceScene
from pointwright.supports.simulation.layout import PlacedSupport
from pointwright.supports.simulation.materials import CLASSES

_CLEAR_SHARE = 0.75  # A step under this share of its limit is clearly within it.
_CLEAR_M = 0.06  # The same for the height, from the ends of its range.
_CLEAR_SPACING_M = 0.025  # By how much the direction in which spacing is taken may change it.
_CLEARLY_LOWERED_M = 0.2
_FIGURES = ("straightness_mm", "spacing_mm", "step_mm", "pitch_deg", "lean_deg", "skew_deg")


def describe_truth(face: FaceScene, scan: FaultyScan) -> dict[str, Any]:
    """Return the face's situations, the scan's defects, and each support's true figures."""
    positions = face.roadway.positions
    drift = sum(
        (one.drift_at(positions) for one in scan.defects if one.kind == "drift"),
        np.zeros((len(positions), 3)),
    )
    legs = scan.cloud.xyz[scan.cloud.fields["label"] == CLASSES["leg"]]
    along = transform_points(legs, np.linalg.inv(face.map_from_seam))[:, 1]
    seen_at = positions + drift[:, 1]
    owners = np.searchsorted((seen_at[1:] + seen_at[:-1]) / 2, along)
    leg_points = np.bincount(owners, minlength=len(positions))
    supports = [
        _describe_support(face, index)
        | {
            "leg_points": int(leg_points[index]),
            "scan_error_mm": _to_millimetres(face.map_from_seam[:3, :3] @ drift[index]),
        }
        for index in range(len(positions))
    ]
    return {
        "situations": list(face.situations),
        "web_m": _find_web(face),
        "bow_mm": _to_millimetres(np.ptp([one.bow for one in face.supports])),
        "gate_sheet": describe_gate_type(face),
        "defects": [_describe_defect(defect, positions) for defect in scan.defects],
        "supports": supports,
    }


def describe_gate_type(face: FaceScene) -> dict[str, object] | None:
    """Return the gate-end supports as an entry of a sheet's `other_types`, if there are any."""
    gates = {number: one for number, one in enumerate(face.supports, 1) if one.state == "gate"}
    if not gates:
        return None
    gate = gates[min(gates)]
    sheet = gate.design.to_sheet()
    name = str(sheet["name"])
    set_back = round(gate.set_back, 3)
    return sheet | {"name": f"{name[:2]}G{name[2:]}", "numbers": [*gates], "set_back_m": set_back}


def _to_millimetres(metres: float | np.ndarray) -> Any:
    return np.round(1000 * np.asarray(metres), 1).tolist()


def _find_web(face: FaceScene) -> float | None:
    """Return the distance between neighbouring runs, or None if there is one run."""
    runs = np.unique([round(one.advance, 3) for one in face.supports if one.state != "advancing"])
    return float(runs[1]) if len(runs) > 1 else None


def _describe_defect(defect: PlantedDefect, positions: np.ndarray) -> dict[str, Any]:
    ends = np.array([defect.start, defect.end])
    first, last = np.abs(positions - ends[:, None]).argmin(axis=1) + 1
    start, end = (ends - positions[0]).round(2).tolist()
    return {
        "kind": defect.kind,
        "first": int(first),
        "last": int(last),
        "start_m": start,
        "end_m": end,
        "offset_mm": _to_millimetres(defect.offset),
    }


def _describe_support(face: FaceScene, index: int) -> dict[str, Any]:
    """Return a support's state, its true figures, its faults, and the checks that are moot."""
    support = face.supports[index]
    figures: dict[str, float | None] = dict.fromkeys(_FIGURES)
    either = set()
    if support.state != "missing":
        canopy = support.seam_from_canopy
        off_line = canopy[0, 3] - support.advance - support.bow + support.set_back
        pitch, lean = np.degrees(np.arcsin(canopy[2, :2]))
        skew = np.degrees(np.arctan2(canopy[1, 0], canopy[0, 0])) - support.heading
        figures |= {
            "straightness_mm": _to_millimetres(off_line),
            "pitch_deg": round(float(pitch), 2),
            "lean_deg": round(float(lean), 2),
            "skew_deg": round(float(skew), 2),
        }
        low, high = support.design.height_range
        if not low + _CLEAR_M < support.height < high - _CLEAR_M:
            either.add("height")
        if index > 0:
            gaps, moot = _compare_neighbours(support, face.supports[index - 1])
            figures |= gaps
            either |= moot
    if any("spacing" in after.fault for after in face.supports[index + 1 : index + 2]):
        either.add("spacing")
    if 0 < support.drop < _CLEARLY_LOWERED_M:  # The roof is rough, so the gap is a little wider.
        either.add("contact")
    return {
        "support": index + 1,
        "type": "gate" if support.state == "gate" else "line",
        "state": "set" if support.state == "gate" else support.state,
        "run_m": round(float(support.advance), 3),
        "faults": support.fault.split(),
        "either": sorted(either),
        **figures,
        "lowered_mm": _to_millimetres(support.drop),
    }


def _compare_neighbours(
    support: PlacedSupport, before: PlacedSupport
) -> tuple[dict[str, float], set[str]]:
    """Return the spacing and the step from the support before, and which of them are moot."""
    if before.state == "missing":
        return {}, {"spacing", "step"}
    ahead, along, up = support.seam_from_canopy[:3, 3] - before.seam_from_canopy[:3, 3]
    either = set()
    at_top = up + support.design.thickness - before.design.thickness
    side_plate = min(support.design.side_plate, before.design.side_plate)
    if max(abs(up), abs(at_top)) > _CLEAR_SHARE * side_plate * 2 / 3:
        either.add("step")
    if abs(ahead * np.radians(support.heading)) > _CLEAR_SPACING_M:
        either.add("spacing")
    spacing = along - support.design.centre_distance
    return {"spacing_mm": _to_millimetres(spacing), "step_mm": _to_millimetres(up)}, either
