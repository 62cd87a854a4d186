"""Drawing a whole simulated face from a random generator."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointwright.geometry.mesh import Mesh, join_meshes
from pointwright.geometry.transforms import transform_from_euler
from pointwright.simulate.rays import RayCaster
from pointwright.supports.simulation.design import SupportDesign, draw_design
from pointwright.supports.simulation.layout import (
    PlacedSupport,
    TruePosture,
    compute_true_postures,
    draw_supports,
)
from pointwright.supports.simulation.options import FaceOptions, override
from pointwright.supports.simulation.plan import choose_situations
from pointwright.supports.simulation.roadway import Roadway, draw_roadway
from pointwright.supports.simulation.support import SupportBuilder
from pointwright.supports.simulation.surroundings import build_machines, build_rock

_LOWERED_WORKING_SHARE = 0.88  # Of the greatest height. It leaves room to lower a canopy.


class _BuiltSupport(NamedTuple):
    """What it takes to build one support of a scene again."""

    builder: SupportBuilder
    rng: np.random.Generator
    """As it was before the support was built."""
    first_vertex: int


@dataclass(frozen=True)
class FaceScene:
    """A simulated face as one mesh, with the true postures of its supports."""

    design: SupportDesign
    """The type of all supports but those at the gate ends."""
    roadway: Roadway
    mesh: Mesh
    """The whole scene in the seam's frame."""
    map_from_seam: np.ndarray
    supports: Sequence[PlacedSupport]
    situations: tuple[str, ...]
    built: Sequence[_BuiltSupport]

    @cached_property
    def truth(self) -> Sequence[TruePosture]:
        """The postures in the map's frame, whose z is up."""
        return compute_true_postures(self.supports, self.map_from_seam)

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(self.mesh.vertices, self.mesh.faces)

    def repose(
        self, number: int, *, pitch: float = 0.0, lower: float = 0.0, advance: float = 0.0
    ) -> "FaceScene":
        """Return the scene with one support moved. Triangles and materials keep their order.

        Its canopy's tip rises by `pitch` degrees, the canopy comes down by `lower` metres, and
        the whole support moves `advance` metres towards the coal. The rock stays as it is, and
        so does the list of the support's faults.
        """
        old, (builder, rng, first) = self.supports[number - 1], self.built[number - 1]
        old_pitch = np.degrees(np.arcsin(old.joints.canopy[2, 0]))
        new = old._replace(
            seam_from_base=transform_from_euler((advance, 0, 0)) @ old.seam_from_base,
            joints=old.design.pose_joints(old.height - lower, old_pitch + pitch),
            height=old.height - lower,
            drop=old.drop + lower,
        )
        moved = _build_support(builder, new, deepcopy(rng)).vertices
        vertices = self.mesh.vertices.copy()
        vertices[first : first + len(moved)] = moved
        supports = [new if one is old else one for one in self.supports]
        return replace(self, mesh=self.mesh._replace(vertices=vertices), supports=supports)


def draw_face(options: FaceOptions, rng: np.random.Generator) -> FaceScene:
    """Draw a design, stand its supports in a row, surround them, and put the face on a map."""
    # Each aspect has its own generator, so that an option changes little else.
    design_rng, row_rng, support_rng, road_rng, rock_rng, machine_rng, map_rng = rng.spawn(7)
    situations = choose_situations(options, map_rng.spawn(1)[0])
    design = draw_design(options, design_rng)
    if "lowered" in situations:
        height = max(design.working_height, _LOWERED_WORKING_SHARE * design.height_range[1])
        design = replace(design, working_height=height)
    supports = draw_supports(design, options, row_rng, situations)
    designs = dict.fromkeys([design, *(one.design for one in supports)])
    by_design = {own: SupportBuilder(own, design_rng) for own in designs}
    builders = [by_design[one.design] for one in supports]
    road = draw_roadway(design, supports, road_rng)
    meshes, built, vertices = [], [], 0
    for builder, support in zip(builders, supports, strict=True):
        built.append(_BuiltSupport(builder, deepcopy(support_rng), vertices))
        meshes.append(_build_support(builder, support, support_rng))
        vertices += len(meshes[-1].vertices)
    flat_roof = "flat-roof" in situations
    meshes.append(build_rock(builders, supports, road, rock_rng, flat_roof=flat_roof))
    meshes.append(build_machines(design, road, machine_rng))
    map_from_seam = transform_from_euler(
        map_rng.uniform([-1000, -1000, -900], [1000, 1000, 300]),
        yaw=map_rng.uniform(0, 360),
        pitch=override(options.cross_dip, float(np.clip(map_rng.normal(0, 3.5), -10, 10))),
        roll=override(options.dip, float(np.clip(map_rng.laplace(0, 5), -25, 25))),
    )
    mesh = join_meshes(meshes)
    return FaceScene(design, road, mesh, map_from_seam, supports, situations, built)


def _build_support(
    builder: SupportBuilder, support: PlacedSupport, rng: np.random.Generator
) -> Mesh:
    """Return a support's mesh in the seam's frame. That of a missing one is empty."""
    mesh = builder.build(support.joints, rng).transform(support.seam_from_base)
    return join_meshes([]) if support.state == "missing" else mesh
