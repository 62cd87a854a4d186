"""Drawing a whole simulated face from a random generator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pointwright.geometry.mesh import Mesh, join_meshes
from pointwright.geometry.transforms import transform_from_euler
from pointwright.simulate.rays import RayCaster
from pointwright.supports.simulation.design import SupportDesign, draw_design
from pointwright.supports.simulation.layout import (
    Roadway,
    TruePosture,
    compute_true_postures,
    draw_roadway,
    draw_supports,
)
from pointwright.supports.simulation.options import FaceOptions, override
from pointwright.supports.simulation.support import SupportBuilder
from pointwright.supports.simulation.surroundings import build_machines, build_rock


@dataclass(frozen=True)
class FaceScene:
    """A simulated face as one mesh, with the true postures of its supports."""

    design: SupportDesign
    roadway: Roadway
    mesh: Mesh
    """The whole scene in the seam's frame."""
    map_from_seam: np.ndarray
    truth: Sequence[TruePosture]
    """The postures in the map's frame, whose z is up."""

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(self.mesh.vertices, self.mesh.faces)


def draw_face(options: FaceOptions, rng: np.random.Generator) -> FaceScene:
    """Draw a design, stand its supports in a row, surround them, and put the face on a map."""
    # Each aspect has its own generator, so that an option changes little else.
    design_rng, row_rng, support_rng, road_rng, rock_rng, machine_rng, map_rng = rng.spawn(7)
    design = draw_design(options, design_rng)
    builder = SupportBuilder(design, design_rng)
    supports = draw_supports(design, options, row_rng)
    road = draw_roadway(design, supports, road_rng)
    meshes = [
        builder.build(one.joints, support_rng).transform(one.seam_from_base) for one in supports
    ]
    meshes.append(build_rock(builder, supports, road, rock_rng))
    meshes.append(build_machines(design, road, machine_rng))
    map_from_seam = transform_from_euler(
        map_rng.uniform([-1000, -1000, -900], [1000, 1000, 300]),
        yaw=map_rng.uniform(0, 360),
        pitch=override(options.cross_dip, float(np.clip(map_rng.normal(0, 3.5), -10, 10))),
        roll=override(options.dip, float(np.clip(map_rng.laplace(0, 5), -25, 25))),
    )
    truth = compute_true_postures(design, supports, map_from_seam)
    return FaceScene(design, road, join_meshes(meshes), map_from_seam, truth)
