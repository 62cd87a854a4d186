"""The loss of `anchor`."""

import torch
from torch import Tensor

from pointwright.complete.networks.anchor import Anchor
from pointwright.complete.networks.discs import Discs
from pointwright.complete.networks.losses import (
    TEACHER_WEIGHT,
    TrainingBatch,
    estimate_spacing,
    measure_to_discs,
    measure_to_truth,
)
from pointwright.complete.spec import COARSE_POINTS, POINTS, POINTS_PER_COARSE
from pointwright.learn.ops.nearest import chamfer_distance, find_nearest, take_rows


def anchor_loss(network: Anchor, batch: TrainingBatch, teacher: Anchor | None) -> Tensor:
    """Return a Chamfer distance to discs, plus terms for the box, normals and predicted errors.

    Distances are shares of the true diagonal. They are measured to discs and not to points, so
    2,048 true points give as fine a loss as 16,384 would.
    """
    with batch.autocast(on_cpu=network.probe is not None):
        discs = network.predict_discs(*batch.inputs)
    # One point of each disc, drawn on the CPU so that a seed gives the same on every device.
    picks = torch.randint(POINTS_PER_COARSE, (COARSE_POINTS,)).to(network.pattern.device)
    samples, diagonals = discs.locate(network.pattern[picks]), batch.diagonals
    spacing = estimate_spacing(batch.truth)
    to_truth, true_normals = measure_to_truth(samples, batch, spacing)

    predicted = torch.cat([discs.centres, discs.normals, discs.radii], dim=2)
    nearest_discs = take_rows(predicted, find_nearest(discs.centres, batch.truth, 1)[..., 0])
    centres, normals, radii = nearest_discs.split([3, 3, 1], dim=2)
    to_discs, to_centres = measure_to_discs(batch.truth - centres, normals, 0.8 * radii[..., 0])

    distances = to_truth.mean(dim=1) + 0.6 * to_discs.mean(dim=1) + 0.5 * to_centres.mean(dim=1)
    distances = distances + 0.3 * chamfer_distance(discs.groups, batch.truth[:, :COARSE_POINTS])
    if network.box is not None:
        distances = distances + 0.3 * (discs.box - batch.box).abs().mean(dim=(1, 2))
    normal_loss = 1 - (discs.normals * true_normals).sum(dim=2).mean()

    # Even a perfect result lies this far from the 16,384 true points that would score it.
    floor = spacing * (batch.truth.shape[1] / POINTS) ** 0.5
    disc_errors, true_point_errors = (
        part.detach().hypot(floor) / diagonals[:, None] for part in (to_truth, to_discs)
    )
    error = (disc_errors.mean(dim=1) + true_point_errors.mean(dim=1)) / 2
    # The Poisson deviance makes each disc predict its mean error, as CD-L1 is a mean.
    log_errors = discs.log_disc_errors
    deviance = (log_errors.exp() - disc_errors * (1 + log_errors - disc_errors.log())).mean()
    error_loss = (discs.log_error - error.log()).square().mean()
    loss = (distances / diagonals).mean() + 0.01 * normal_loss + 0.2 * deviance + 0.005 * error_loss
    if teacher is None:
        return loss
    with torch.no_grad():
        teacher_discs = teacher.predict_discs(*batch.inputs)
    return loss + TEACHER_WEIGHT * _distillation_loss(discs, teacher_discs, diagonals)


def _distillation_loss(discs: Discs, teacher: Discs, diagonals: Tensor) -> Tensor:
    """Return the difference between each disc and the teacher's disc with the same index.

    An offset along the teacher's surface does little harm, so it counts less than one across it.
    """
    offsets = discs.centres - teacher.centres
    across = (offsets * teacher.normals).sum(dim=2).square()
    distances = (0.9 * across + 0.1 * offsets.square().sum(dim=2) + 1e-6).sqrt().mean(dim=1)
    distances = distances + 0.1 * (discs.groups - teacher.groups).norm(dim=2).mean(dim=1)
    for ours, theirs in ((discs.radii, teacher.radii), (discs.box, teacher.box)):
        distances = distances + 0.3 * (ours - theirs).abs().mean(dim=(1, 2))
    normal_loss = 1 - (discs.normals * teacher.normals).sum(dim=2).mean()
    disc_error_loss = (discs.log_disc_errors - teacher.log_disc_errors).square().mean()
    error_loss = (discs.log_error - teacher.log_error).square().mean()
    distance_loss = (distances / diagonals).mean()
    return distance_loss + 0.01 * normal_loss + 0.003 * disc_error_loss + 0.005 * error_loss
