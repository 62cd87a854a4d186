"""What each network is asked to get right. Every distance is a share of the true diagonal."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointwright.complete.networks.anchor import Anchor
from pointwright.complete.networks.discs import Discs
from pointwright.complete.networks.pcn import Pcn
from pointwright.complete.spec import COARSE_POINTS, GROWTH, POINTS
from pointwright.learn.devices import mixed_precision
from pointwright.learn.ops.nearest import chamfer_distance, find_nearest, take_rows

# The weight of likeness to a teacher, beside that of the truth.
_TEACHER = 0.5


class TrainingBatch(NamedTuple):
    """A batch, in the networks' coordinates."""

    points: Tensor
    view: Tensor
    truth: Tensor
    """(B, T, 3)."""
    normals: Tensor
    """(B, T, 3)."""
    box: Tensor
    """(B, 2, 3)."""

    @property
    def diagonals(self) -> Tensor:
        return (self.box[:, 1] - self.box[:, 0]).norm(dim=1)


def pcn_loss(network: Pcn, batch: TrainingBatch, teacher: Pcn | None = None) -> Tensor:
    """Chamfer distance on both stages. One of each coarse point's 16 stands for them all."""
    with mixed_precision(batch.points.device):
        code, coarse = network.encode(batch.points)
        fine = network.folded(code, coarse, _one_each(network.grid))
    both = chamfer_distance(coarse, batch.truth) + chamfer_distance(fine[:, :, 0], batch.truth)
    if teacher is not None:
        with torch.no_grad():
            _, taught = teacher.encode(batch.points)
        both = both + _TEACHER * (coarse - taught).norm(dim=2).mean(dim=1)
    return (both / batch.diagonals).mean()


def anchor_loss(network: Anchor, batch: TrainingBatch, teacher: Anchor | None = None) -> Tensor:
    """Distances between discs and the true surface, with the box, normals and error estimates.

    Measuring to discs, not to points, lets 2,048 true points judge as finely as 16,384 would.
    """
    with mixed_precision(batch.points.device):
        discs = network.discs(batch.points, batch.view)
    samples, diagonals = discs.points(_one_each(network.pattern)[:, 0]), batch.diagonals
    truth = torch.cat([batch.truth, batch.normals], dim=2)
    at, facing = take_rows(truth, find_nearest(batch.truth, samples, 1)[..., 0]).chunk(2, dim=2)
    spacing = _spacing(batch.truth)
    misses, _ = _to_disc(samples - at, facing, 1.3 * spacing)

    ours = torch.cat([discs.centres, discs.normals, discs.radii], dim=2)
    matched = take_rows(ours, find_nearest(discs.centres, batch.truth, 1)[..., 0])
    centres, normals, radii = matched.split([3, 3, 1], dim=2)
    gaps, to_centres = _to_disc(batch.truth - centres, normals, 0.8 * radii[..., 0])

    distances = misses.mean(dim=1) + 0.6 * gaps.mean(dim=1) + 0.5 * to_centres.mean(dim=1)
    distances = distances + 0.3 * chamfer_distance(discs.groups, batch.truth[:, :COARSE_POINTS])
    if network.box is not None:
        distances = distances + 0.3 * (discs.box - batch.box).abs().mean(dim=(1, 2))
    turned = 1 - (discs.normals * facing).sum(dim=2).mean()

    # Even a perfect result lies this far from the points that score it.
    floor = spacing * (batch.truth.shape[1] / POINTS) ** 0.5
    misses, gaps = (part.detach().hypot(floor) / diagonals[:, None] for part in (misses, gaps))
    error = (misses.mean(dim=1) + gaps.mean(dim=1)) / 2
    # The Poisson deviance makes each estimate a mean, as the CD-L1 is.
    doubts = (discs.log_misses.exp() - misses * (1 + discs.log_misses - misses.log())).mean()
    misjudged = (discs.log_error - error.log()).square().mean()
    loss = (distances / diagonals).mean() + 0.01 * turned + 0.2 * doubts + 0.005 * misjudged
    if teacher is None:
        return loss
    with torch.no_grad():
        taught = teacher.discs(batch.points, batch.view)
    return loss + _TEACHER * _unlikeness(discs, taught, diagonals)


def _unlikeness(discs: Discs, taught: Discs, diagonals: Tensor) -> Tensor:
    """Of each disc to the teacher's own. One that slides along the surface does little harm."""
    offsets = discs.centres - taught.centres
    above = (offsets * taught.normals).sum(dim=2).square()
    distances = (0.9 * above + 0.1 * offsets.square().sum(dim=2) + 1e-6).sqrt().mean(dim=1)
    distances = distances + 0.1 * (discs.groups - taught.groups).norm(dim=2).mean(dim=1)
    for ours, theirs in ((discs.radii, taught.radii), (discs.box, taught.box)):
        distances = distances + 0.3 * (ours - theirs).abs().mean(dim=(1, 2))
    turned = 1 - (discs.normals * taught.normals).sum(dim=2).mean()
    doubts = (discs.log_misses - taught.log_misses).square().mean()
    misjudged = (discs.log_error - taught.log_error).square().mean()
    return (distances / diagonals).mean() + 0.01 * turned + 0.003 * doubts + 0.005 * misjudged


def _one_each(pattern: Tensor) -> Tensor:
    """One of the (16, 2) places for each coarse point, drawn on the CPU whatever the device."""
    return pattern[torch.randint(GROWTH, (COARSE_POINTS, 1)).to(pattern.device)]


def _spacing(xyz: Tensor) -> Tensor:
    """(B, 1) mean distance from a point to the next, judged from a few."""
    few = xyz[:, :128]
    return (
        (take_rows(xyz, find_nearest(xyz, few, 2)[..., 1]) - few)
        .norm(dim=2)
        .mean(dim=1, keepdim=True)
    )


def _to_disc(offsets: Tensor, normals: Tensor, radii: Tensor) -> tuple[Tensor, Tensor]:
    """The distances to discs and to their centres, from (B, N, 3) offsets to the centres."""
    squared, above = offsets.square().sum(dim=2), (offsets * normals).sum(dim=2).square()
    beyond = ((squared - above).clamp_min(1e-8).sqrt() - radii).relu()
    return (above + beyond.square() + 1e-6).sqrt(), (squared + 1e-8).sqrt()
