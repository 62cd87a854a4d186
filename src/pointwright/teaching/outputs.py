"""The files that a session saves: their paths, and which existing ones it may replace."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pointwright.batch.outputs import plan_output_paths
from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.io import check_writable
from pointwright.io.formats import StrPath
from pointwright.io.outputs import check_outputs, is_scan_output, refuse_existing_scans
from pointwright.io.paths import stamp_input
from pointwright.learn.model_file import ONNX_SUFFIX
from pointwright.runtime.signals import defer_stop_signals
from pointwright.segment.marks import FilesSaved, MarksLog


def plan_labelled_paths(
    scans: Sequence[PointCloud], paths: Sequence[Path | None], labelled: StrPath | None
) -> list[Path]:
    """Return the file for each labelled scan. `labelled` is a file or a folder, or None."""
    if labelled is None:
        return []
    out = Path(labelled)
    if is_scan_output(out):
        if len(scans) > 1:
            raise UsageError(f"`labelled=` must name a folder for several scans, not {out}")
        return [out]
    planned = []
    for number, (cloud, path) in enumerate(zip(scans, paths, strict=True), 1):
        if path is None:
            planned.append(out / f"scan_{number}{'.laz' if cloud.is_las else '.ply'}")
        else:  # A lone scan would take a folder with a dot in its name for a file.
            planned.append(plan_output_paths([path, path], out)[0][path])
    if len(set(planned)) < len(planned):
        return [out / str(number) / path.name for number, path in enumerate(planned, 1)]
    return planned


def check_saved_paths(
    model: Path, labelled: Sequence[Path], inputs: Iterable[object], log: MarksLog, overwrite: bool
) -> None:
    """Refuse to write over an input or, without `overwrite`, a file that the log did not record."""
    if model.suffix.lower() == ONNX_SUFFIX:
        raise UsageError("save the model as .safetensors, and then run `pointwright export`")
    for path in labelled:
        check_writable(path)
    outputs = [model, *labelled]
    check_outputs(outputs, [*inputs, log.path], overwrite=True)
    foreign = (one for one in outputs if log.state.saved.get(log.relate(one)) != stamp_input(one))
    refuse_existing_scans(foreign, overwrite)


@contextmanager
def record_output(path: Path, log: MarksLog) -> Iterator[None]:
    """Record the file that the block writes, so that a later save may replace it."""
    before = stamp_input(path)
    try:
        yield
    finally:  # Ctrl-C may come just after the file has taken its place.
        with defer_stop_signals():
            if (after := stamp_input(path)) != before:
                with log.append() as entries:
                    entries.append(FilesSaved(stamps={log.relate(path): after}))
