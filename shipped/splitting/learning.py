"""Teaching the classifiers on the joins that they themselves make, as in DAgger."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from pointwright.complete.evaluation.clutter import MIN_COVERED, MIN_PURE, MIN_SHOWN, ClutterScene
from pointwright.complete.partial import join_frames
from pointwright.complete.piles import view_pile
from pointwright.complete.splitting.merging import classify, join_regions
from pointwright.complete.splitting.patches import Patches, find_patches
from pointwright.complete.splitting.range_image import RangeImage, render_range_image
from pointwright.complete.splitting.regions import Regions
from pointwright.complete.tables import find_support
from pointwright.io.units import Coordinates
from pointwright.progress import track_progress

_PAIRS_PER_ROUND = 90
_SMALLEST_OBJECT_CELLS = 25
_BATCH = 512
# The share of the views that each round splits, and its epochs.
_ROUNDS = (((0, 0.08), 5), ((0.08, 0.35), 5), ((0.35, 1), 14))
_FURTHER_ROUNDS = (((0, 1), 5),)
_PAIR_WIDTHS, _OBJECT_WIDTHS, _OBJECT_EPOCHS = (128, 64), (64, 32), 20

Weights = dict[str, np.ndarray]


class TrueView(NamedTuple):
    """A simulated view, cut into patches, with the truth."""

    image: RangeImage
    patches: Patches
    counts: np.ndarray
    """(P, K + 1) how many points of the background and of each object a patch has."""
    shown: np.ndarray
    """(K + 1,) the share of each that is not hidden."""


class Examples(NamedTuple):
    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def prepare_view(scene: ClutterScene, rng: np.random.Generator) -> TrueView | None:
    """Return the view as `complete` would see it, or None if it would find no table.

    Some views lose their table, as an object does that a user has cut out.
    """
    frames = join_frames([scene.cloud], np.zeros(3), Coordinates())
    support = find_support(frames.returns, np.zeros(3), 1.0, False)
    if support is None or support.levelling[2] @ scene.world_from_camera[2, :3] < 0.99:
        return None
    frames = frames.level(support.levelling)
    image, rows = view_pile(frames, support.find_raised(frames.returns), support, np.zeros(3))
    if image and rng.random() < (0.5 if len(scene.meshes) < 4 else 0.04):
        xyz = frames.returns[rows]
        image = render_range_image(xyz, np.arange(len(xyz)), np.zeros(3), xyz[:, 2].min())
    if image is None:
        return None
    patches, cells = find_patches(image), image.find_cells(frames.returns[rows])
    owners = scene.instances[frames.rows][rows[cells >= 0]]
    counts = np.zeros((len(patches.moments), len(scene.meshes) + 1), np.float32)
    np.add.at(counts, (patches.of_cell[cells[cells >= 0]], owners), 1)
    return TrueView(image._replace(places=rows[:0]), patches, counts, np.array([1, *scene.shown]))


def collect_examples(
    view: TrueView, weights: Weights | None, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    """Split a view, by the truth if there are no weights, and return its pairs and its objects."""
    rounds = []

    def count_points(regions: Regions) -> np.ndarray:
        counts = np.full((len(regions.sizes), view.counts.shape[1]), 1e-3, np.float32)
        np.add.at(counts, regions.of_patch, view.counts)
        return counts

    def score(regions: Regions, pairs: np.ndarray, features: np.ndarray) -> np.ndarray:
        counts = count_points(regions)
        same = (counts.argmax(axis=1)[pairs[:, 0]] == counts.argmax(axis=1)[pairs[:, 1]]) * 1.0
        chances = same * rng.uniform(0.6, 1, len(pairs))
        if weights:
            chances = classify(weights, "pair", features)[:, 0]
        # Pairs count by their size. Those that are easy are sampled less, and weigh more for it.
        worth = np.sqrt(regions.sizes[pairs[:, 1]].clip(0, 1000))
        keep = worth * (0.06 + np.abs(chances - same) if weights else 1)
        keep = (keep * _PAIRS_PER_ROUND / (keep.sum() + 1e-9)).clip(0, 1)
        rows = rng.random(len(pairs)) < keep
        weight = worth[rows] / keep[rows] / np.sqrt(1 + len(pairs) / _PAIRS_PER_ROUND)
        rounds.append(Examples(features[rows].astype(np.float16), same[rows, None], weight))
        return chances

    regions = Regions(view.image, view.patches)
    features = join_regions(regions, score)
    counts = count_points(regions)
    owners, own = counts.argmax(axis=1), counts.max(axis=1)
    # A little of the table at an object's edge does no harm.
    merged = (own < MIN_PURE * counts[:, 1:].sum(axis=1)) | (counts[:, 0] > own / 3)
    partial = own < MIN_COVERED * counts.sum(axis=0)[owners]
    targets = np.column_stack([merged, partial, view.shown[owners] < MIN_SHOWN])
    rows = regions.sizes >= _SMALLEST_OBJECT_CELLS
    return join_examples(rounds), Examples(features[rows], targets[rows], np.ones(rows.sum()))


def join_examples(parts: Sequence[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def fit_classifier(
    name: str,
    examples: Examples,
    widths: Sequence[int],
    epochs: int,
    dropout: float,
    start: Weights | None,
) -> Weights:
    """Return the layers of a perceptron, as `classify` reads them. It may go on from `start`."""
    torch.manual_seed(0)
    features = torch.from_numpy(examples.features)
    targets, weights = (torch.tensor(part, dtype=torch.float32) for part in examples[1:])
    some = features[:: len(features) // 50_000 + 1].float()
    mean, scale = some.mean(dim=0), some.std(dim=0) + 1e-3
    sizes = [features.shape[1], *widths, targets.shape[1]]
    layers = nn.ModuleList(map(nn.Linear, sizes[:-1], sizes[1:]))
    if start:
        layers.load_state_dict(
            {key: torch.tensor(start[f"{name}.{key}"].T) for key in layers.state_dict()}
        )
        with torch.no_grad():
            layers[0].bias += layers[0].weight @ mean
            layers[0].weight *= scale
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.1, fused=True)
    steps = epochs * -(-len(features) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 1.5e-3 if start else 5e-3, steps, pct_start=0.1
    )
    weights /= weights.mean()
    for _ in range(epochs):
        for rows in torch.randperm(len(features)).split(_BATCH):
            values = layers[0](nn.functional.dropout((features[rows] - mean) / scale, dropout))
            for layer in layers[1:]:
                values = layer(values.relu())
            loss = nn.functional.binary_cross_entropy_with_logits(
                values, targets[rows], weights[rows, None]
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        layers[0].weight /= scale
        layers[0].bias -= layers[0].weight @ mean
    return {
        f"{name}.{key}": np.ascontiguousarray(value.numpy().T)
        for key, value in layers.state_dict().items()
    }


def teach_classifiers(
    views: Sequence[TrueView], rng: np.random.Generator, start: Weights | None = None
) -> Weights:
    """Return the classifier of pairs and the one that doubts objects. They may go on from `start`.

    Each round splits new views, whose objects therefore show the mistakes made on unseen ones.
    """
    weights, pairs, objects = start, [], []
    for (first, last), epochs in _FURTHER_ROUNDS if start else _ROUNDS:
        part = views[int(first * len(views)) : int(last * len(views))]
        examples = [
            collect_examples(view, weights, rng) for view in track_progress("Splitting", part)
        ]
        pairs += [one for one, _ in examples]
        objects = [one for _, one in examples]
        weights = fit_classifier("pair", join_examples(pairs), _PAIR_WIDTHS, epochs, 0.0, start)
    objects += [collect_examples(view, weights, rng)[1] for view in views]
    return weights | fit_classifier(
        "object", join_examples(objects), _OBJECT_WIDTHS, _OBJECT_EPOCHS, 0.05, start
    )
