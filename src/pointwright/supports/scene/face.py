"""A whole face, drawn from a seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pointwright.simulate.rays import RayCaster
from pointwright.simulate.solids import Mesh, join, placement
from pointwright.supports.scene.design import Design, draw_design
from pointwright.supports.scene.line import Posture, draw_line, true_postures
from pointwright.supports.scene.machines import machines
from pointwright.supports.scene.options import FaceOptions, given
from pointwright.supports.scene.roadway import Roadway, draw_roadway
from pointwright.supports.scene.rock import rock
from pointwright.supports.scene.support import Factory


@dataclass(frozen=True)
class Face:
    design: Design
    roadway: Roadway
    mesh: Mesh
    """In the seam's frame."""
    map_from_seam: np.ndarray
    truth: Sequence[Posture]
    """In the map's frame, whose z is up."""

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(self.mesh.vertices, self.mesh.faces)


def draw_face(options: FaceOptions, rng: np.random.Generator) -> Face:
    # A stream for each aspect, so that an option changes little but its own.
    maker, miner, wear, way, ground, traffic, seam = rng.spawn(7)
    design = draw_design(options, maker)
    factory, line = Factory(design, maker), draw_line(design, options, miner)
    road = draw_roadway(design, line, way)
    supports = [factory.build(s.stance, wear).moved(s.seam_from_base) for s in line]
    mesh = join([*supports, rock(factory, line, road, ground), machines(design, road, traffic)])
    map_from_seam = placement(
        seam.uniform([-1000, -1000, -900], [1000, 1000, 300]),
        yaw=seam.uniform(0, 360),
        pitch=given(options.cross_dip, float(np.clip(seam.normal(0, 3.5), -10, 10))),
        roll=given(options.dip, float(np.clip(seam.laplace(0, 5), -25, 25))),
    )
    return Face(design, road, mesh, map_from_seam, true_postures(design, line, map_from_seam))
