"""The table of segmentation networks. Model files and the choices of `network=` follow from it."""

from typing import get_args

from pointwright.segment.networks.randla_settings import NfeSettings, RandlaSettings
from pointwright.segment.networks.settings import NetworkPreset
from pointwright.segment.networks.swift_settings import SwiftSettings

AnySegmentNetwork = SwiftSettings | RandlaSettings | NfeSettings
"""To add a network, add its settings here."""

DEFAULT_NETWORK = "swift"


def list_presets(cube: float | None = None) -> dict[str, NetworkPreset]:
    """Return every network's presets by name, for a recipe with cubes of this side or none."""
    return {
        name: preset
        for settings in get_args(AnySegmentNetwork)
        for name, preset in settings.presets(cube).items()
    }
