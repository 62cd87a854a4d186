"""Collecting a reader's chunks into one cloud in memory, or into a chunked scan on disk."""

import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.io import reading
from pointwright.io.chunked import ChunkedCloud, SpilledCloud, open_spill_file
from pointwright.io.formats import StrPath, read_chunks, report_label_choice
from pointwright.io.reading import ReadRequest

log = logging.getLogger("pointwright")

_Result = TypeVar("_Result")


def load_cloud(path: Path, request: ReadRequest) -> PointCloud:
    """Return the whole scan as one cloud."""
    cloud = _collect_chunks(path, request, lambda chunks: concatenate_clouds(list(chunks)))
    report_label_choice(cloud)
    return cloud


@contextmanager
def open_chunked(
    path: Path, request: ReadRequest, scratch: StrPath | None
) -> Iterator[ChunkedCloud]:
    """Yield the scan: in memory up to `WHOLE_POINTS` points, else in a file in `scratch`."""
    folder = Path(scratch or tempfile.gettempdir())
    with ExitStack() as working_data:

        def build_scan(chunks: Iterator[PointCloud]) -> ChunkedCloud:
            working_data.close()  # An earlier pass may have stored some.
            first: list[PointCloud] = []
            for chunk in chunks:
                first.append(chunk)
                if sum(map(len, first)) > reading.WHOLE_POINTS:
                    break
            else:
                return ChunkedCloud(concatenate_clouds(list(_drain_list(first))))
            spill = working_data.enter_context(open_spill_file(folder))
            working_data.enter_context(_log_each_message_once())
            every_chunk = itertools.chain(_drain_list(first), chunks)
            return SpilledCloud.from_chunks(every_chunk, spill, folder)

        scan = _collect_chunks(path, request, build_scan)
        report_label_choice(scan.summary)
        yield scan


class _LateTextError(Exception):
    """Fields that were numbers in a table's first chunks are text. The arguments name them."""


def _collect_chunks(
    path: Path, request: ReadRequest, collect: Callable[[Iterator[PointCloud]], _Result]
) -> _Result:
    """Return what `collect` makes of the chunks. Reading starts again if a field becomes text."""
    while True:
        try:
            with closing(read_chunks(path, request)) as chunks:
                return collect(_refuse_late_text(chunks))
        except _LateTextError as error:
            request = replace(request, text_fields=request.text_fields.union(error.args))


def _refuse_late_text(chunks: Iterator[PointCloud]) -> Iterator[PointCloud]:
    numeric: set[str] = set()
    for chunk in chunks:
        texts = {name for name, values in chunk.fields.items() if values.dtype.kind == "U"}
        if texts & numeric:
            raise _LateTextError(*texts)
        numeric |= chunk.fields.keys() - texts
        yield chunk


def _drain_list(clouds: list[PointCloud]) -> Iterator[PointCloud]:
    """Yield the clouds and remove each from the list, so that its memory can be freed."""
    while clouds:
        yield clouds.pop(0)


@contextmanager
def _log_each_message_once() -> Iterator[None]:
    """Drop repeated log messages, since every chunk of a scan causes the same ones."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
