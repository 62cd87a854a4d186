"""Runs in the peer's environment: `python -m benchmarks.peer_jobs JOB JSON_ARGUMENTS`.

Its weights are untrained, which makes no difference to its speed.
"""

import json
import statistics
import sys
from typing import Any

import numpy as np
import open3d.ml.torch as ml  # type: ignore[import-not-found]
import torch
from open3d._ml3d.datasets.samplers import SemSegRandomSampler  # type: ignore[import-not-found]

from benchmarks.timing import time_call, time_median

PATCH = 16_384
BATCH_SIZES = (1, 2, 4)


def _build_model(classes: int, grid: float = 1.0) -> Any:
    return ml.models.RandLANet(
        num_points=PATCH,
        num_classes=classes,
        in_channels=4,
        ignored_label_inds=[],
        grid_size=grid,
        augment={"recenter": {"dim": [0, 1]}},
    )


def _build_pipeline(classes: int, grid: float, batch_size: int) -> Any:
    return ml.pipelines.SemanticSegmentation(
        _build_model(classes, grid), device="cpu", batch_size=batch_size
    )


def time_scans(files: list[str], classes: int, grid: float) -> dict[str, float]:
    """Return the median points a second of `run_inference`, at its fastest batch size."""
    scans = [dict(np.load(file)) for file in files]
    pipelines = {size: _build_pipeline(classes, grid, size) for size in BATCH_SIZES}
    pipelines[1].run_inference({name: values[:PATCH] for name, values in scans[0].items()})
    first = {size: time_call(pipelines[size].run_inference, scans[0]) for size in BATCH_SIZES}
    size = min(first, key=first.__getitem__)
    times = [first[size], *(time_call(pipelines[size].run_inference, data) for data in scans[1:])]
    rates = [len(data["point"]) / taken for data, taken in zip(scans, times, strict=True)]
    return {"rate": statistics.median(rates), "batch_size": size}


def warm_imports() -> None:
    """Do nothing: the imports of this process leave the bytecode and the files cached."""


def label_scan(file: str, classes: int, grid: float, batch_size: int, out: str) -> None:
    """Label one scan, from a file to a file."""
    result = _build_pipeline(classes, grid, batch_size).run_inference(dict(np.load(file)))
    np.save(out, result["predict_labels"])


def time_training(files: list[str], classes: int, grid: float) -> dict[str, float]:
    """Return points a second at the best batch size. Voxels are made first, as in its cache."""
    model, split = _build_model(classes, grid).train(), {"split": "train"}
    model.device, model.trans_point_sampler = "cpu", SemSegRandomSampler.get_point_sampler()
    raw = [dict(np.load(file)) for file in files]
    scans = [model.preprocess(data, split) for data in raw]
    optimiser, batcher = torch.optim.Adam(model.parameters()), ml.dataloaders.DefaultBatcher()
    rng = np.random.default_rng(0)

    def step(size: int) -> None:
        patches = [model.transform(scans[n], split) for n in rng.integers(len(scans), size=size)]
        inputs = batcher.collate_fn(patches)
        logits, labels = model(inputs).flatten(0, 1), inputs["labels"].flatten()
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels, ignore_index=-1).backward()
        optimiser.step()

    rates = {size: size * PATCH / time_median(step, size, runs=5, warm=2) for size in BATCH_SIZES}
    size = max(rates, key=rates.__getitem__)
    points, voxels = (sum(len(data["point"]) for data in group) for group in (raw, scans))
    return {"voxels": rates[size], "points": rates[size] * points / voxels, "batch_size": size}


@torch.no_grad()
def time_forward(patch: str, classes: int, out: str) -> float:
    """Return the seconds for one pass over a patch. The weights and logits are saved to `out`."""
    arrays = {name: torch.from_numpy(values)[None] for name, values in np.load(patch).items()}
    inputs: dict[str, Any] = {"features": arrays.pop("features")}
    for name, values in arrays.items():
        inputs.setdefault(name.partition(".")[0], []).append(values)
    torch.manual_seed(0)
    model = _build_model(classes)
    model.device = "cpu"
    # One training pass gives the norms real statistics, so that the logits test them too.
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(std=0.2)
    model(inputs)
    model.eval()
    np.savez(out, logits=model(inputs)[0], **model.state_dict())
    return time_median(model, inputs, runs=15, warm=5)


if __name__ == "__main__":
    functions = time_scans, warm_imports, label_scan, time_training, time_forward
    jobs: dict[str, Any] = {job.__name__: job for job in functions}
    print(json.dumps(jobs[sys.argv[1]](**json.loads(sys.argv[2]))))
