"""Writing a model as an ONNX file."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from pointwright.batch.outputs import refuse_recording
from pointwright.complete import onnx as shapes
from pointwright.complete.export_sample import ViewSample
from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io import refuse_overwrite
from pointwright.io.atomic import atomic_write, refuse_existing
from pointwright.io.formats import Columns, StrPath, check_output_path
from pointwright.io.options import refuse_unused
from pointwright.io.units import Coordinates
from pointwright.learn.comparison import (
    SCORE_NAMES,
    Comparison,
    ExportSample,
    ModelStats,
    PairedScores,
    time_interleaved,
)
from pointwright.learn.model_file import ONNX_SUFFIX
from pointwright.learn.onnx.providers import check_device
from pointwright.learn.onnx.runtime import CALIBRATED_PRECISIONS, PRECISIONS, OnnxSession
from pointwright.learn.onnx.signature import GraphFunction
from pointwright.progress import show_progress, track_progress
from pointwright.runtime.guards import guard_kernels
from pointwright.segment import onnx as labels
from pointwright.segment.classes import read_class_ids
from pointwright.segment.export_sample import ScanSample
from pointwright.segment.spec import SegmentSpec
from pointwright.tasks import FOR_LABELLED_SCANS, AnySpec, Model, ModelSource, exported_model

log = logging.getLogger("pointwright")

_MOST_MIOU_LOST = 1
_MOST_CD_GAINED = 1.03
_TIMING_SECONDS = 0.5


@dataclass(frozen=True)
class ExportResult:
    path: Path
    precision: str
    file_bytes: int
    deviation: float  # Of the float graph from PyTorch, as a share of the outputs' size.
    device: str  # Where the graph was timed.
    comparison: Comparison | None  # With the float graph; for that itself, with PyTorch.
    labels_alike: float | None  # Percent, between the same two.
    shapes_apart: float | None  # CD-L1 between their completions.
    calibrated_on: str | None
    scored_on: str | None
    failed: dict[Path, str]  # Files of the data that could not be used, with the reason for each.


@guard_kernels
def export(
    model: StrPath | Model,
    out: StrPath,
    *,
    precision: str = "fp32",
    data: StrPath | None = None,
    classes: StrPath | None = None,
    label_field: str | None = None,
    columns: Columns = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> ExportResult:
    """Write a model as an ONNX file that runs without PyTorch.

    Args:
        model: a model file, a shipped model's name or a loaded model.
        precision: fp32, fp16, int8, or mixed for an FP16 encoder with an INT8 decoder.
        data: scans, with labels or without; for completion, pairs, meshes or scans of one object
            each. INT8 is calibrated on one half, and the result is scored on the other.
        classes: a classes file with the model's class names, for scans that use other ids.
        label_field, columns, units, up, crs: of the data.
        device: where the result is scored and timed; as for `load_model`.
        overwrite: replace `out` if it exists.
    """
    source, out = ModelSource.open(model), Path(out)
    spec, coordinates = source.spec, Coordinates(units, up, crs)
    _check_request(out, precision, data)
    for_scans = {"classes": classes, "label_field": label_field}
    if data is None:
        refuse_unused(
            "describes the data, so it needs --data",
            **for_scans,
            columns=columns,
            **asdict(coordinates),
        )
    elif not isinstance(spec, SegmentSpec):
        refuse_unused(FOR_LABELLED_SCANS, **for_scans)
    refuse_overwrite([out], filter(None, [source.path, classes]))
    check_output_path(out)
    refuse_existing([out], overwrite)
    require_extra("export")
    check_device(device)
    calibrating = precision in CALIBRATED_PRECISIONS
    sample = _sample(data, spec, calibrating, classes, label_field, columns, coordinates)

    from pointwright.learn.devices import keep_random_state

    with show_progress("Exporting", 3) as report, keep_random_state():
        from pointwright.learn.onnx.export import OnnxExporter

        original: Any = source.load("cpu")
        signature = (
            labels.build_signature(spec)
            if isinstance(spec, SegmentSpec)
            else shapes.build_signature(spec)
        )
        count = sum(array.size for array in source.weights.values())
        report(1, "tracing")
        exporter = OnnxExporter(
            original.predictor.network, signature, spec.model_dump(mode="json"), count
        )
        report(2, "checking")
        written = full = exporter.build_model()
        deviation = exporter.check_outputs(full)
    before, size = original, source.count_bytes()
    if precision != "fp32":
        before, size = exported_model(spec, OnnxSession(full, device)), len(full.content)
        written = exporter.lower_precision(precision, partial(_calibrate, sample, spec))

    runner = OnnxSession(written, device)
    models, sizes = (before, exported_model(spec, runner)), (size, len(written.content))
    trial = sample.score(models) if sample else PairedScores([None, None])
    compared = None
    if sample or precision != "fp32":
        compared = _compare(models, sizes, count, sample, trial)
    with atomic_write(out) as temporary:
        temporary.write_bytes(written.content)
    return ExportResult(
        out, precision, sizes[1], deviation, runner.device, compared, trial.labels_alike,
        trial.shapes_apart,
        calibrated_on=sample.describe(sample.calibration) if sample and calibrating else None,
        scored_on=sample.describe(sample.trial) if sample else None,
        failed=sample.failed if sample else {},
    )  # fmt: skip


def _check_request(out: Path, precision: str, data: StrPath | None) -> None:
    if precision not in PRECISIONS:
        raise UsageError(f"--precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if precision in CALIBRATED_PRECISIONS and data is None:
        raise UsageError(f"--precision {precision} needs --data: scans like yours, to calibrate on")
    if out.suffix.lower() != ONNX_SUFFIX:
        raise UsageError(f"--out must name an {ONNX_SUFFIX} file, not {out}")


def _sample(
    data: StrPath | None,
    spec: AnySpec,
    calibrating: bool,
    classes: StrPath | None,
    label_field: str | None,
    columns: Columns,
    coordinates: Coordinates,
) -> ExportSample[Any] | None:
    if data is None:
        return None
    refuse_recording(data)
    if isinstance(spec, SegmentSpec):
        own = read_class_ids(classes, spec.classes)
        return ScanSample(Path(data), spec, own, calibrating, label_field, columns, coordinates)
    return ViewSample(Path(data), calibrating, columns, coordinates)


def _calibrate(sample: ExportSample[Any] | None, spec: AnySpec, probe: GraphFunction) -> None:
    assert sample is not None
    model = exported_model(spec, probe)
    for item in track_progress("Calibrating", sample.calibration):
        sample.predict(model, item)


def _compare(
    models: Sequence[Model],
    sizes: Sequence[int],
    parameters: int,
    sample: ExportSample[Any] | None,
    trial: PairedScores,
) -> Comparison:
    """Time both networks, on a made-up input if there are no data, and warn of a poor score."""
    spec = models[0].spec
    if sample:
        given = sample.network_input(models[1])
    else:
        given = (
            [labels.make_example(spec)]
            if isinstance(spec, SegmentSpec)
            else shapes.make_example(spec)
        )
    times = time_interleaved([model.predictor for model in models], [given], _TIMING_SECONDS)
    before, after = map(ModelStats, sizes, repeat(parameters), times, trial.scores)
    if before.score is not None and after.score is not None:
        lost_miou = spec.task == "segment" and before.score - after.score > _MOST_MIOU_LOST
        gained_cd = spec.task == "complete" and after.score > before.score * _MOST_CD_GAINED
        if lost_miou or gained_cd:
            log.warning("This precision costs more than usual; try more data, or a higher one.")
    return Comparison(SCORE_NAMES[spec.task], before, after)
