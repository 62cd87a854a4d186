"""Labelling each window and having it measured, in this process or in a worker."""

from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import numpy as np

from pointwright.batch.executor import ProcessPool, WorkerLostError
from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.segment.inference import Labeller
from pointwright.segment.inputs import read_inputs, require_labels
from pointwright.segment.model import SegmentModel
from pointwright.supports.points import PART_IDS, UP, labels_to_parts
from pointwright.supports.watch.levelling import UpGuess
from pointwright.supports.watch.numbers import NumberKeeper
from pointwright.supports.watch.observation import (
    LabelledWindow,
    Observation,
    WatchSettings,
    observe_window,
)
from pointwright.supports.watch.window import SweepWindow

_METRES = np.ones(3)
_TAKEN_AS_LEVEL = "No pose or IMU says which way is up, so the sensor is taken to be level."
_NOT_LEVEL = (
    "The sensor is not level, and no pose or IMU says which way is up. Angles against the seam "
    "are checked, and those against the horizontal are left empty."
)


class FinishedFit(NamedTuple):
    """What a window showed, or why it showed nothing, and when it ended."""

    result: Observation | str
    window: LabelledWindow | None
    """None if it could not be labelled."""
    clock: float
    stamp: float
    has_poses: bool


class WindowFitter:
    """Measures one window at a time.

    The fit is long runs of Python, which on a thread would hold up the sweeps. So in the
    `background` it is done by another process. The model always runs in this one.
    """

    def __init__(
        self, settings: WatchSettings, model: SegmentModel | None, background: bool
    ) -> None:
        """Without a `model`, the sweeps' own labels are used."""
        self._model, self._observe = model, partial(observe_window, settings=settings)
        self._pool = ProcessPool(1, self._observe) if background else None
        self._running: tuple[Future[Observation | str], FinishedFit] | None = None
        self._guess, self._knows_up = UpGuess(), True

    @property
    def note(self) -> str:
        """What was assumed about the latest window, or an empty string."""
        if self._knows_up:
            return ""
        return _TAKEN_AS_LEVEL if self._guess.up @ UP == 1 else _NOT_LEVEL

    @property
    def is_busy(self) -> bool:
        return self._running is not None

    def warm_up(self) -> None:
        """Load the model's kernels and start the worker, so that the first fit need not wait."""
        xyz = np.random.default_rng(0).random((4096, 3))
        zeros = np.zeros(len(xyz), np.uint8)
        window = LabelledWindow(xyz, zeros, zeros, 0, np.eye(4), 0, 0, None, 0, True)
        started = self._pool.submit(window) if self._pool else None
        if self._model and not self._model.spec.inputs:
            self._label(PointCloud(xyz))
        if started:
            started.result()

    def start(self, window: SweepWindow, numbers: NumberKeeper, stamp: float) -> None:
        """Label the window, and start to measure it."""
        last, up = window.sweeps[-1], window.find_up()
        self._knows_up = up is not None
        future: Future[Observation | str] = Future()
        labelled = None
        try:
            if up is None and self._model and not self._model.spec.inputs:
                xyz = last.cloud.xyz - last.reference_from_sensor[:3, 3]
                self._guess.search(xyz, lambda turned: self._label(PointCloud(turned)), last.clock)
            joined = window.join(self._guess.up if up is None else up)
            labelled = LabelledWindow(
                joined.cloud.xyz.astype(np.float32),
                self._label(joined.cloud)[0],
                *joined[1:],
                numbers.landmarks,
                numbers.find_max_slide(last.clock, last.has_pose),
                self._knows_up,
            )
        except DataError as error:
            future.set_result(str(error))
        else:
            if self._pool:
                future = self._pool.submit(labelled)
            else:
                future.set_result(self._observe(labelled))
        self._running = future, FinishedFit("", labelled, last.clock, stamp, last.has_pose)

    def collect(self, wait: bool) -> FinishedFit | None:
        """Return the fit that was started, once it has finished."""
        if self._running is None or not (wait or self._running[0].done()):
            return None
        (future, done), self._running = self._running, None
        try:
            done = done._replace(result=future.result())
        except WorkerLostError as error:
            return done._replace(result=str(error))
        if isinstance(fit := done.result, Observation) and any(one.canopy for one in fit.supports):
            self._guess.confirm(fit.axes, done.clock)
        return done

    def discard(self) -> None:
        """Do not use the fit that was started."""
        self._running = None

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _label(self, cloud: PointCloud) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N,) parts and confidences, without the check that a whole scan gets."""
        if self._model is None:
            return labels_to_parts(require_labels(cloud), PART_IDS), np.ones(len(cloud))
        spec = self._model.spec
        features = read_inputs(cloud, spec.read_inputs, slice(None), len(cloud))
        found = Labeller(spec, self._model.predictor).classify_points(cloud.xyz, features, _METRES)
        first_ids = np.array([ids[0] for ids in spec.classes.ids])
        return labels_to_parts(first_ids, spec.classes)[found.indices], found.confidence
