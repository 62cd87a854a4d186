"""Writing a model as an ONNX file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.atomic import atomic_write
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions, refuse_unused
from pointwright.io.outputs import check_outputs
from pointwright.learn.comparison import (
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
from pointwright.learn.task import DataRequest, Model, ModelSource
from pointwright.options import check_choice
from pointwright.progress import show_progress, track_progress
from pointwright.runtime.guards import guard_kernels
from pointwright.sensor.paths import refuse_recording
from pointwright.tasks import read_model_source

log = logging.getLogger("pointwright")

_TIMING_SECONDS = 0.5


@dataclass(frozen=True)
class ExportResult:
    """What `export` wrote, and what the export cost.

    Attributes:
        path, precision, file_bytes: the ONNX file, its precision and its size.
        deviation: how far the fp32 graph is from PyTorch, as a share of the outputs' magnitude.
        device: where the graph was timed.
        comparison: with the fp32 graph, or for that graph with PyTorch. It is None for an fp32
            export without data.
        labels_alike: the percentage of points to which those two models give the same label.
        shapes_apart: the CD-L1 between the completions of those two models.
        calibrated_on, scored_on: the amount of data that was used, such as "12 views".
        failed: the files of the data that could not be used, with the reason for each.
    """

    path: Path
    precision: str
    file_bytes: int
    deviation: float
    device: str
    comparison: Comparison | None
    labels_alike: float | None = field(repr=False)
    shapes_apart: float | None = field(repr=False)
    calibrated_on: str | None = field(repr=False)
    scored_on: str | None = field(repr=False)
    failed: dict[Path, str] = field(repr=False)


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
        label_field, columns, units, up, crs: as for `read` and `SegmentModel.segment`.
        device: where the result is scored and timed; as for `load_model`.
        overwrite: replace `out` if it exists.
    """
    source, out = read_model_source(model), Path(out)
    task, spec = source.task, source.spec
    reading = ReadOptions(label_field=label_field, columns=columns, units=units, up=up, crs=crs)
    check_choice("precision", precision, PRECISIONS)
    calibrating = precision in CALIBRATED_PRECISIONS
    if calibrating and data is None:
        raise UsageError(
            f'`precision="{precision}"` needs `data=`: scans like yours, to calibrate on'
        )
    if out.suffix.lower() != ONNX_SUFFIX:
        raise UsageError(f"`out=` must name an {ONNX_SUFFIX} file, not {out}")
    if data is None:
        reason = "describes the data, so it needs `data=`"
        refuse_unused(reason, classes=classes, **reading.get_values())
    check_outputs([out], [source.path, classes], overwrite=overwrite)
    require_extra("export")
    check_device(device)
    sample = None
    if data is not None:
        refuse_recording(data)
        request = DataRequest(data=data, reading=reading, classes=classes)
        sample = task.read_export_sample(request, spec, calibrating)

    from pointwright.learn.devices import keep_random_state

    with show_progress("Exporting", 3) as report, keep_random_state():
        from pointwright.learn.onnx.export import OnnxExporter

        network, signature = source.build_network().eval(), task.build_signature(spec)
        report(1, "tracing")
        metadata = spec.model_dump(mode="json")
        exporter = OnnxExporter(network, signature, metadata, source.count_weights())
        report(2, "checking")
        written = in_fp32 = exporter.build_model()
        deviation = exporter.check_outputs(in_fp32)
    if precision == "fp32":
        before, bytes_before = task.wrap_network(spec, network, "cpu"), source.count_bytes()
    else:
        before = task.wrap_graph(spec, OnnxSession(in_fp32, device))
        bytes_before = len(in_fp32.content)
        written = exporter.lower_precision(precision, partial(_calibrate, source, sample))

    session = OnnxSession(written, device)
    models = before, task.wrap_graph(spec, session)
    paired = sample.score(models) if sample else PairedScores()
    comparison = None
    if sample or precision != "fp32":
        comparison = _compare(source, models, (bytes_before, len(written.content)), sample, paired)
    with atomic_write(out) as temporary:
        temporary.write_bytes(written.content)
    return ExportResult(
        path=out,
        precision=precision,
        file_bytes=len(written.content),
        deviation=deviation,
        device=session.device,
        comparison=comparison,
        labels_alike=paired.labels_alike,
        shapes_apart=paired.shapes_apart,
        calibrated_on=sample.describe(sample.for_calibration) if sample and calibrating else None,
        scored_on=sample.describe(sample.for_scoring) if sample else None,
        failed=sample.failed if sample else {},
    )


def _calibrate(
    source: ModelSource[Any], sample: ExportSample[Any, Any] | None, calibrator: GraphFunction
) -> None:
    assert sample is not None
    model = source.task.wrap_graph(source.spec, calibrator)
    for item in track_progress("Calibrating", sample.for_calibration):
        sample.predict(model, item)


def _compare(
    source: ModelSource[Any],
    models: Sequence[Model],
    file_sizes: Sequence[int],
    sample: ExportSample[Any, Any] | None,
    paired: PairedScores,
) -> Comparison:
    """Time both networks, on a made-up input if there are no data, and warn of a poor score."""
    task = source.task
    inputs = sample.capture_network_input(models[1]) if sample else task.make_example(source.spec)
    times = time_interleaved([model.predictor for model in models], [inputs], _TIMING_SECONDS)
    before, after = (
        ModelStats(size, source.count_weights(), ms, score)
        for size, ms, score in zip(file_sizes, times, paired.scores, strict=True)
    )
    old, new = before.score, after.score
    if old is not None and new is not None and task.is_much_worse(old, new):
        log.warning("This precision costs more than usual; try more data, or a higher one.")
    return Comparison(task.score_name, before, after)
