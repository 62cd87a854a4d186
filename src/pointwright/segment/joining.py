"""Running a job on many scans, so that tiles that abut get the labels of the uncut scan.

1. The headers show which scans share a CRS and may have a neighbour (`tile_survey`).
2. Each of those is read once, for its footprint and its statistics. Its rim is stored.
3. The footprints are joined into mosaics, which are cut into groups of tiles (`mosaic`).
4. Each group is labelled with margins from its neighbours (`tile_groups`), by one worker.

Every other scan goes to the job on its own. So does one that fails in step 2, which lets the job
report the reason.
"""

import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np

from pointwright.batch.executor import (
    BatchResults,
    Executor,
    Result,
    collect_results,
    estimate_points,
    fit_executor,
    map_files_parallel,
)
from pointwright.errors import FileError, PointwrightError
from pointwright.io import reading
from pointwright.io.chunked import ChunkedCloud, SpilledArray
from pointwright.io.options import ReadOptions
from pointwright.io.paths import digest_values, stamp_input
from pointwright.learn.array_predictor import ArrayPredictor
from pointwright.progress import track_progress
from pointwright.segment.inference import Labeller, PointClasses
from pointwright.segment.keeping import select_points
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.labelling import ChunkClasses, JoinedPrediction
from pointwright.segment.margins import TileReader
from pointwright.segment.mosaic import MosaicTile, TileGroup, plan_groups
from pointwright.segment.scan_check import ScanCheck
from pointwright.segment.tile_groups import classify_group
from pointwright.segment.tile_survey import TileSurvey, find_candidates, survey_tile

MAX_RIM_BYTES = 4 * 2**30
"""Once the stored rims take this much, the other tiles are decoded again for their margins."""
_FREE_SPACE_SHARE = 0.25
# Raw values whose scaled form shows whether the scale of a field has changed.
_PROBE_VALUES = 2.0 ** np.arange(-8, 24, dtype=np.float32)


class JoinedScan(NamedTuple):
    """A tile that is labelled with its neighbours. Nothing is read until it is asked for."""

    open: Callable[[], AbstractContextManager[ChunkedCloud]]
    predict: JoinedPrediction
    context: str
    """A hash of all that its labels depend on in other files."""


ScanWork = Callable[[Path, Executor, JoinedScan | None], Result]


@dataclass(frozen=True, kw_only=True)
class JoiningSettings:
    """How tiles are read and labelled.

    Attributes:
        home: the folder that relative paths start from.
        scratch: the folder for a large tile's working data.
        margins: the folder in which a temporary one for the margins is made.
    """

    labeller: Labeller
    reading: ReadOptions
    options: LabelOptions
    home: Path
    scratch: Path
    margins: Path


def map_joined_scans(
    title: str,
    paths: Sequence[Path],
    work: ScanWork[Result],
    settings: JoiningSettings,
    executor: Executor,
) -> BatchResults[Result]:
    """Like `map_files_parallel`, but `work` also gets a `JoinedScan` for each tile of a mosaic."""
    size_of = {path: estimate_points(settings.home / path) for path in paths}
    is_light = isinstance(settings.labeller.predictor, ArrayPredictor)
    executor = fit_executor(executor, list(size_of.values()), is_light)
    candidates = find_candidates(paths, settings.reading, settings.home)
    if not candidates:
        return map_files_parallel(title, paths, partial(_process_alone, work), executor)
    with _open_margin_folder(settings.margins) as folder:
        reader = TileReader(
            spec=settings.labeller.spec,
            reading=settings.reading,
            options=settings.options,
            home=settings.home,
            scratch=settings.scratch,
            folder=Path(folder),
        )
        groups = _plan_mosaics(candidates, reader, executor)
        joined = [tile.path for group in groups for tile in group.members]
        not_joined = set(paths).difference(joined)
        alone = [path for path in paths if path in not_joined]
        for path in alone:
            reader.release(path)
        job = _GroupJob(work, reader, settings.labeller)
        sizes = [size_of[path] for path in alone]
        sizes += [sum(tile.survey.points for tile in group.members) for group in groups]
        outcomes = _iter_outcomes(job, [*alone, *groups], fit_executor(executor, sizes))
        with closing(outcomes):
            results = collect_results(title, [*alone, *joined], map(_raise_if_error, outcomes))
    done, unlabelled, failed = results.done, set(results.unlabelled), results.failed
    return BatchResults(
        {path: done[path] for path in paths if path in done},
        [path for path in paths if path in unlabelled],
        {path: failed[path] for path in paths if path in failed},
    )


def _process_alone(work: ScanWork[Result], path: Path, executor: Executor = map) -> Result:
    return work(path, executor, None)


def _open_margin_folder(parent: Path) -> AbstractContextManager[str]:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(
            prefix=".pointwright-margins-", dir=parent.absolute(), ignore_cleanup_errors=True
        )
    except OSError as error:
        raise FileError(f"cannot write working data in {parent}: {error.strerror}") from error


def _plan_mosaics(
    candidates: list[list[Path]], reader: TileReader, executor: Executor
) -> list[TileGroup]:
    """Survey the candidates, and return the groups of those that abut."""
    paths = [path for same_crs in candidates for path in same_crs]
    room = min(MAX_RIM_BYTES, shutil.disk_usage(reader.folder).free * _FREE_SPACE_SHARE)
    # Items are taken as workers come free, so each one sees the room that is left by then.
    items = ((path, room > 0) for path in paths)
    pending = executor(partial(_survey_file, reader, executor is map), items)
    surveys = {}
    for path in track_progress("Surveying", paths):
        try:
            survey, rim_bytes = next(pending)
        except PointwrightError:
            continue
        room -= rim_bytes
        if survey is not None:
            surveys[path] = survey
    next(pending, None)  # This ends the workers of the survey.
    groups = []
    for same_crs in candidates:
        own = {path: surveys[path] for path in same_crs if path in surveys}
        groups += plan_groups(own, reader.spec)
    for group in groups:
        for tile in group.members:
            reader.check_rim(tile)
    return groups


def _survey_file(
    reader: TileReader, may_hold: bool, item: tuple[Path, bool]
) -> tuple[TileSurvey | None, int]:
    """Return a tile's survey and the bytes of its stored rim. The first few are held in memory."""
    path, may_store = item
    with reader.open(path) as scan:
        seen, selection = select_points(scan, reader.spec, reader.reading.coordinates)
        survey = survey_tile(seen, selection, reader.spec)
        if survey is None:
            return None, 0
        held = len(scan) + sum(map(len, reader.in_memory.values()))
        if may_hold and held <= reading.WHOLE_POINTS:
            reader.in_memory[path] = scan
            return survey, 0
        return survey, reader.store_rim(path, scan, survey) if may_store else 0


@dataclass(frozen=True)
class _GroupJob(Generic[Result]):
    """Everything that a worker needs to process a lone scan or a group of tiles."""

    work: ScanWork[Result]
    reader: TileReader
    labeller: Labeller

    def process(
        self, unit: Path | TileGroup, executor: Executor = map
    ) -> Iterator[Result | PointwrightError]:
        """Yield the result or the error of each scan. A group is labelled when first needed."""
        if isinstance(unit, Path):
            yield self._try_work(unit, executor, None)
            return
        with ExitStack() as stack:

            @cache
            def open_member(number: int) -> ChunkedCloud:
                return stack.enter_context(self.reader.open(unit.members[number].path))

            @cache
            def classify_members() -> list[list[tuple[SpilledArray, SpilledArray]]]:
                scans = [open_member(number) for number in range(len(unit.members))]
                spill = stack.enter_context(max(scans, key=len).open_spill())
                labeller = replace(self.labeller, executor=executor)
                chunks: list[list[tuple[SpilledArray, SpilledArray]]] = [[] for _ in scans]
                for number, labels in classify_group(unit, scans, self.reader, labeller):
                    chunks[number].append((spill(labels.indices), spill(labels.confidence)))
                return chunks

            def predict(number: int) -> tuple[ScanCheck, ChunkClasses]:
                chunks = classify_members()[number]
                loaded = (PointClasses(indices(), confidence()) for indices, confidence in chunks)
                return unit.members[number].survey.check, loaded

            def lend_member(number: int) -> AbstractContextManager[ChunkedCloud]:
                return nullcontext(open_member(number))

            context = self._describe_context(unit)
            for number, tile in enumerate(unit.members):
                joined = JoinedScan(partial(lend_member, number), partial(predict, number), context)
                yield self._try_work(tile.path, executor, joined)

    def process_all(self, unit: Path | TileGroup) -> list[Result | PointwrightError]:
        """Return all that `process` yields, for a worker to send back."""
        return list(self.process(unit))

    def _try_work(
        self, path: Path, executor: Executor, joined: JoinedScan | None
    ) -> Result | PointwrightError:
        try:
            return self.work(path, executor, joined)
        except PointwrightError as error:
            return error

    def _describe_context(self, group: TileGroup) -> str:
        """Return a hash of the grid, and of each file of the group with its fields' scales."""
        inputs = self.reader.spec.read_inputs

        def describe_tile(tile: MosaicTile) -> list[object]:
            scales = []
            for item in inputs:
                values = tile.references[item.name]
                is_constant = values.min() == values.max()
                scaled = (
                    values[:0] if is_constant else item.scaling.apply(_PROBE_VALUES.copy(), values)
                )
                scales.append(scaled.tobytes())
            return [stamp_input(self.reader.home / tile.path), scales]

        tiles = [list(map(describe_tile, part)) for part in (group.members, group.neighbours)]
        corner, metres_per_unit, scale = group.grid
        return digest_values(corner.tolist(), metres_per_unit.tolist(), scale, tiles)


def _iter_outcomes(
    job: _GroupJob[Result], units: list[Path | TileGroup], executor: Executor
) -> Generator[Result | PointwrightError, None, None]:
    """Yield the result or the error of each scan, and release each tile after its last use."""
    last_use: dict[Path, int] = {}
    for number, unit in enumerate(units):
        if isinstance(unit, TileGroup):
            last_use |= {tile.path: number for tile in (*unit.members, *unit.neighbours)}
    # Where there is only one group, a cluster's workers share its network's tiles instead.
    is_local = executor is map or len(units) == 1
    process = partial(job.process, executor=executor)
    pending = map(process, units) if is_local else executor(job.process_all, units)
    for number, unit in enumerate(units):
        tiles = [*unit.members, *unit.neighbours] if isinstance(unit, TileGroup) else []
        try:
            yield from next(pending)
        except PointwrightError as error:  # Its workers were killed.
            yield from [error] * (len(unit.members) if isinstance(unit, TileGroup) else 1)
        for tile in tiles:
            if last_use[tile.path] == number:
                job.reader.release(tile.path)


def _raise_if_error(outcome: Any) -> Any:
    if isinstance(outcome, PointwrightError):
        raise outcome
    return outcome
