"""Many sweeps as one cloud."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.columns import report_left_out


def accumulated(parts: list[PointCloud], name: str) -> PointCloud:
    """Unlike `cloud.joined`, it keeps only the fields that all have, and empties the parts."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(field for part in parts for field in part.fields)
    shared = [field for field in names if all(field in part.fields for part in parts)]
    report_left_out("a map of unlike sweeps", [field for field in names if field not in shared])
    # Each field is let go of as it is joined, so the peak is little more than the map.
    fields = {field: np.concatenate([part.fields.pop(field) for part in parts]) for field in shared}
    whole = PointCloud(np.concatenate([part.xyz for part in parts]), fields, name=name)
    whole.single_precision = all(part.single_precision for part in parts)
    return whole
