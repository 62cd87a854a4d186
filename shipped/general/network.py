"""The network, the recipe and the credit that the general and the street model share."""

from pointwright.segment.classes import Classes
from pointwright.segment.inputs import DEFAULT_SCALING, FieldName, InputField
from pointwright.segment.networks.swift_settings import SwiftSettings, SwiftStageSettings
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.recipes import RECIPES

CREDIT = (
    "PandaSet, by Hesai and Scale AI, CC BY 4.0; LiDAR HD, scanned and labelled by IGN (France), "
    "Licence Ouverte 2.0; AHN (the Netherlands), CC0; meshes from YCB (Calli et al.) and Google "
    "Scanned Objects, CC BY 4.0; and scenes simulated by pointwright"
)
RECIPE = "street"
VOXEL_M = 0.12
# The decoder is twice as wide as usual, so that it keeps more than the classes need.
NETWORK = SwiftSettings(
    stages=(
        SwiftStageSettings(width=32, neighbours=12, hidden=(0,)),
        SwiftStageSettings(width=48, neighbours=16, hidden=(96,), smoothing=(0,)),
        SwiftStageSettings(width=80, neighbours=16, hidden=(0, 128), smoothing=(96,)),
        SwiftStageSettings(width=112, neighbours=16, hidden=(0, 192), smoothing=(96,)),
        SwiftStageSettings(width=128, neighbours=16, hidden=(0, 256)),
    ),
    summed=64,
    head=64,
)
FIELDS: tuple[FieldName, ...] = ("intensity", "returns", "colour")


def make_spec(classes: Classes) -> SegmentSpec:
    """Return the spec of a model with these classes, for which every field is optional."""
    inputs = [
        InputField(name=name, optional=True, scaling=DEFAULT_SCALING[name]) for name in FIELDS
    ]
    return SegmentSpec(
        network=NETWORK,
        classes=classes,
        inputs=tuple(inputs),
        voxel=VOXEL_M,
        patch=RECIPES[RECIPE].patch,
    )
