"""Labelling files and folders."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointwright.api.each import each_scan
from pointwright.api.models import load_model
from pointwright.errors import UsageError
from pointwright.io import check_writable, find_scans, read, refuse_overwrite, write
from pointwright.io.formats import MODULE_OF_SUFFIX, StrPath
from pointwright.segment.inference import TILE_VOXELS
from pointwright.segment.model import SegmentModel


@dataclass(frozen=True)
class LabelledFile:
    input: Path
    output: Path
    points: int
    seconds: float
    classes: dict[str, int]  # The number of points in each.


@dataclass(frozen=True)
class Labelling:
    files: list[LabelledFile]
    failed: dict[Path, str]  # The reason for each.


def segment_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | SegmentModel,
    out: StrPath,
    *,
    label_field: str | None = None,
    units: str | None = None,
    relabel_all: bool = False,
    tile_voxels: int = TILE_VOXELS,
) -> Labelling:
    """Label one scan into the file `out`, or files and folders into the folder `out`.

    Of several scans, those that fail are logged and listed, and the rest are still done.
    The options are those of `read` and `SegmentModel.segment`.
    """
    given = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
    outputs = _outputs(given, Path(out))
    refuse_overwrite(outputs.values(), outputs)
    loaded = model if isinstance(model, SegmentModel) else load_model(model)

    def label(scan: Path) -> LabelledFile:
        started = time.perf_counter()
        check_writable(outputs[scan])
        result = loaded.segment(
            read(scan, label_field), units=units, relabel_all=relabel_all, tile_voxels=tile_voxels
        )
        write(result, outputs[scan])
        labels = result.fields[str(result.label_name)]
        written = zip(loaded.classes.names, loaded.classes.written_ids, strict=True)
        counts = {name: int(np.count_nonzero(labels == label)) for name, label in written}
        return LabelledFile(scan, outputs[scan], len(result), time.perf_counter() - started, counts)

    done, _, failed = each_scan("Labelling", list(outputs), label)
    return Labelling(list(done.values()), failed)


def _outputs(given: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each scan's result goes. A folder's layout is kept."""
    if len(given) == 1 and not given[0].is_dir() and out.suffix and not out.is_dir():
        check_writable(out)
        return {given[0]: out}
    if out.is_file() or (out.suffix.lower() in MODULE_OF_SUFFIX and not out.is_dir()):
        raise UsageError(f"--out must name a folder for several scans, not the file {out}")
    outputs = {}
    for path in given:
        if not path.is_dir():
            outputs[path] = out / path.name
            continue
        if out.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"--out must lie outside {path}, or results would mix with its scans")
        for scan in find_scans(path):
            outputs[scan] = out / scan.relative_to(path)
    return outputs
