"""The options for grasps, which `complete` and `live` share."""

from typing import Annotated

from pointwright.cli.options import option
from pointwright.complete.grasping.gripper import Gripper

Sides = tuple[float, float, float] | None

_DEFAULT = Gripper()

Grasps = Annotated[
    int, option("N", "Plan up to this many parallel-jaw grasps for each object.", "--grasps")
]
Opening = Annotated[
    float | None,
    option("METRES", f"How far the gripper opens. Default: {_DEFAULT.opening:g}.", "--opening"),
]
Finger = Annotated[
    Sides,
    option(
        "LENGTH WIDTH THICKNESS",
        f"The size of its fingers, in metres. Default: {_DEFAULT.finger_length:g} "
        f"{_DEFAULT.finger_width:g} {_DEFAULT.finger_thickness:g}.",
        "--finger",
    ),
]
Palm = Annotated[
    Sides,
    option(
        "LENGTH WIDTH DEPTH",
        "The size of its palm, in metres. Default: as long as the open fingers span, "
        f"{_DEFAULT.palm_width:g} {_DEFAULT.palm_depth:g}.",
        "--palm",
    ),
]


def make_gripper(opening: float | None, finger: Sides, palm: Sides) -> Gripper | None:
    """Return the gripper that these options describe, or None if none of them was given."""
    sizes = {} if opening is None else {"opening": opening}
    if finger:
        sizes.update(
            zip(("finger_length", "finger_width", "finger_thickness"), finger, strict=True)
        )
    if palm:
        sizes.update(zip(("palm_length", "palm_width", "palm_depth"), palm, strict=True))
    return Gripper(**sizes) if sizes else None
