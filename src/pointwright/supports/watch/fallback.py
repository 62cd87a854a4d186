"""Following the canopies through a window whose supports could not be fitted.

A fit starts from nothing, and from one viewpoint it often cannot tell which legs are a pair: when
someone stands in the way, say, or just because a canopy has tipped. If the legs and their
surroundings stand where they stood at the last good fit, its places of the canopies still hold.
"""

from dataclasses import replace

import numpy as np

from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import uniform_subsample
from pointwright.geometry.transforms import transform_points
from pointwright.supports.checks import CHECKS
from pointwright.supports.measurement import Measurement
from pointwright.supports.points import CANOPY, LEG
from pointwright.supports.watch.observation import LabelledWindow, Observation, ObservedSupport
from pointwright.supports.watch.profiles import CanopyView, trace_profiles

_SAME_PLACE_M = 0.05
_MIN_SAME_SHARE = 0.6
_CLEAR_SAME_SHARE = (
    0.8  # Then the legs are not asked, since the nearest may move with their canopy.
)
_MIN_LEVER_M = 1.5  # Nearer points hardly move when the sensor turns.
_MIN_POINTS, _QUERIES = 100, 1000


def observe_canopies(
    window: LabelledWindow, earlier_window: LabelledWindow, earlier: Observation
) -> Observation | None:
    """Return the `earlier` supports with only their new profiles, or None if the view has moved."""
    located = [(one, one.canopy) for one in earlier.supports if one.canopy]
    if not located or not _is_same_view(window, earlier_window):
        return None
    views = [view._replace(pitch=Measurement()) for _, view in located]
    xyz = transform_points(window.xyz[window.parts == CANOPY], window.reference_from_scan)
    traced = zip(located, trace_profiles(views, xyz), strict=True)
    supports = [_keep_only_profile(one, view) for (one, _), view in traced if view.is_shown]
    return earlier._replace(supports=supports) if supports else None


def _is_same_view(window: LabelledWindow, earlier: LabelledWindow) -> bool:
    """Return whether the sensor has neither turned, by what is far off, nor slid, by the legs."""
    earlier_from_scan = np.linalg.inv(earlier.reference_from_scan) @ window.reference_from_scan

    def measure_same_share(is_used: np.ndarray) -> float:
        if is_used.sum() < _MIN_POINTS:
            return 0.0
        xyz = transform_points(uniform_subsample(window.xyz[is_used], _QUERIES), earlier_from_scan)
        return float(np.mean(k_nearest(earlier.xyz, xyz, 1)[0] < _SAME_PLACE_M))

    is_far = np.linalg.norm(window.xyz, axis=1) > _MIN_LEVER_M
    share = measure_same_share(is_far & (window.parts != CANOPY))
    if share > _CLEAR_SAME_SHARE:
        return True
    return share > _MIN_SAME_SHARE and measure_same_share(window.parts == LEG) > _MIN_SAME_SHARE


def _keep_only_profile(one: ObservedSupport, view: CanopyView) -> ObservedSupport:
    checked = replace(
        one.checked,
        status="unknown",
        faults=[],
        unknown=[name for name in CHECKS if name not in one.checked.not_checked],
        figures=dict.fromkeys(one.checked.figures, Measurement()),
        reasons={},
    )
    outline = one.outline and one.outline._replace(reference_from_canopy=None)
    return ObservedSupport(checked, None, outline, False, view)
