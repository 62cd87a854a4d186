"""`SupportWatch`, which takes sweeps one by one and keeps the survey of the supports in view."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pointwright.cloud import PointCloud
from pointwright.errors import FileError, UsageError
from pointwright.io.formats import StrPath
from pointwright.learn.task import Model
from pointwright.options import check_range, validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.sensor.sweep import Sweep
from pointwright.supports.numbering import Numbering
from pointwright.supports.scan import open_parts_model
from pointwright.supports.sheet import Limits, Sheet, read_settings
from pointwright.supports.watch.arguments import check_imu, check_pose, check_sweep, check_up
from pointwright.supports.watch.fitting import WindowFitter
from pointwright.supports.watch.log import WatchLog, record_event, record_survey
from pointwright.supports.watch.observation import WatchSettings
from pointwright.supports.watch.placing import SweepPlacer
from pointwright.supports.watch.row import WatchedRow
from pointwright.supports.watch.state import WatchEvent, WatchSurvey
from pointwright.supports.watch.tracks import STALE_SECONDS
from pointwright.supports.watch.window import WINDOW_SECONDS, SweepWindow

_CALM_SECONDS = 0.75  # From one fit to the next. While a fault is suspected, windows abut instead.
_USUAL_STEP_SECONDS = 0.1  # Stands in for the step between stamps that do not rise.
_NOTE_SECONDS = 60  # A note that comes and goes is reported no more often.
_STATE_SECONDS = 60  # Between two surveys in the log.


class SupportWatch:
    """Watches the roof supports around a fixed or moving sensor.

    Give it each sweep with `add_sweep`, and read `survey` at any time. Once or twice a second, it
    measures the last half second of sweeps as `measure` would. Use it in a `with` block, or call
    `close` at the end.

    Attributes:
        sheet: the maker's data sheet.
        fits: how many windows of sweeps have been measured.
    """

    def __init__(
        self,
        support: StrPath | Sheet,
        *,
        limits: StrPath | Limits | None = None,
        first_number: int = 1,
        sensor_at: int | None = None,
        reverse: bool = False,
        log: StrPath | None = None,
        model: StrPath | Model | None = None,
        use_labels: bool = False,
        background: bool = False,
        device: str = "auto",
    ) -> None:
        """Read the sheet and the limits, and load the model.

        Args:
            support, limits, reverse, model, device: as for `measure`.
            first_number: the number of the first support that is in view at the start.
            sensor_at: the number of the support at which the sensor starts, instead of that.
            log: a file of JSON Lines, to which changes and a survey each minute are appended.
            use_labels: use the sweeps' own labels, which are leg 0, canopy 1 and shield 2.
            background: fit in another process, so that `add_sweep` keeps up with a live sensor.
                Its results then come some sweeps later, and depend on the computer's speed.
        """
        validate_options(Numbering, first_number=first_number, reverse=reverse)
        if sensor_at is not None:
            check_range("sensor_at", sensor_at, 0, 10**6)
            if first_number != 1:
                raise UsageError("give either `first_number=` or `sensor_at=`, not both")
        if use_labels and model is not None:
            raise UsageError("give either `model=` or `use_labels=True`, not both")
        self.sheet, self.fits = read_settings(support, Sheet), 0
        limits = read_settings(limits or Limits(), Limits)
        self._log = None if log is None else WatchLog(Path(log))
        loaded = None if use_labels else open_parts_model(model, device)
        self._keeps_fields = loaded is None or bool(loaded.spec.inputs)
        settings = WatchSettings(self.sheet, limits, first_number, sensor_at, reverse)
        self._fitter = WindowFitter(settings, loaded, background)
        self._placer, self._window = SweepPlacer(), SweepWindow()
        self._row = WatchedRow(first_number)
        self._last: Sweep | None = None
        self._world: str | None = None
        self._clock = self._sweep_clock = 0.0
        self._fitted_at = self._logged_at = -np.inf
        self._noted_at: dict[str, float] = {}
        self._log_problem, self._is_closed = "", False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def survey(self) -> WatchSurvey:
        """What is known of the supports now."""
        verdict, supports = self._row.describe(self._clock)
        stamp = self._last.stamp if self._last else None
        return WatchSurvey(stamp, verdict, self._list_notes(), supports)

    @property
    def reference_from_sensor(self) -> np.ndarray:
        """(4, 4) the sensor's latest pose in the frame of the supports' positions."""
        return self._placer.reference_from_sensor

    @guard_kernels
    def warm_up(self) -> None:
        """Load all that the first fit would otherwise wait for."""
        self._fitter.warm_up()

    def add_imu(self, samples: ArrayLike, imu_from_lidar: ArrayLike | None = None) -> None:
        """Add the IMU's samples up to the end of the next sweep, which then needs no pose.

        Args:
            samples: (K, 7) seconds, the acceleration in m/s² or g, and the rate in rad/s.
            imu_from_lidar: the (4, 4) transform between the two sensors, if they differ.
        """
        mount = check_pose(
            "imu_from_lidar", np.eye(4) if imu_from_lidar is None else imu_from_lidar
        )
        self._placer.add_imu(check_imu(samples), mount)

    @guard_kernels
    def add_sweep(
        self,
        cloud: PointCloud,
        time: float,
        *,
        world_from_sensor: ArrayLike | None = None,
        world: str = "",
        up: ArrayLike | None = None,
        point_times: ArrayLike | None = None,
        deskewed: bool = False,
    ) -> list[WatchEvent]:
        """Add the next sweep, and return the changes that have been confirmed since the last.

        Args:
            cloud: the points in metres, in the sensor's frame.
            time: the sweep's stamp in seconds.
            world_from_sensor: the sensor's (4, 4) pose at that time, in a world whose z is up.
            world: that world's name, if it may change. The supports then keep their numbers.
            up: the (3,) upward direction in the frame of a sensor that has no pose and no IMU.
            point_times: (N,) each point's own time on the same clock, for tracking by an IMU.
            deskewed: the sensor's motion during the sweep has been taken out. Otherwise it adds
                to the uncertainties.
        """
        if self._is_closed:
            raise UsageError("this watch has been closed")
        sweep = check_sweep(cloud, time, point_times, self._keeps_fields)
        pose = (
            None
            if world_from_sensor is None
            else check_pose("world_from_sensor", world_from_sensor)
        )
        upward = None if up is None else check_up(up)
        if pose is not None and world != self._world:  # Poses often start later than sweeps.
            self._enter_world(world, pose)
        if self._advance_clock(sweep):
            self._place(sweep, pose, upward, deskewed)
        events = self._collect(wait=False)
        if self._is_fit_due():
            self._start_fit()
            events += self._collect(wait=False)
        return self._report(events)

    @guard_kernels
    def flush(self, silence: float = 0.0) -> list[WatchEvent]:
        """Measure the sweeps that are waiting, even a single one, and return the changes.

        Call it when no sweep is coming, with the seconds of `silence` since the last one, so that
        the supports become stale.
        """
        self._clock = max(self._clock, self._sweep_clock + silence)
        events = self._collect(wait=True)
        sweeps = self._window.sweeps
        # Sweeps that a fit has already used must not confirm that fit.
        if sweeps and sweeps[0].clock > self._fitted_at and not self._is_closed:
            self._start_fit()
            events += self._collect(wait=True)
        return self._report(events)

    def close(self) -> None:
        """Measure the last sweeps, write the last survey to the log, and end the worker."""
        try:
            if not self._is_closed:
                self.flush()
                self._write([record_survey("stop", self.survey)])
        finally:
            self._is_closed = True
            self._fitter.close()

    def _advance_clock(self, sweep: Sweep) -> bool:
        """Move the clock on to a sweep. Return False if that is the last one again, or is empty."""
        last, self._last = self._last, sweep
        step = sweep.stamp - last.stamp if last else 0.0
        self._clock = max(self._clock, self._sweep_clock + (step if step > 0 else 0))
        if last and step <= 0:
            self._clock += _USUAL_STEP_SECONDS
        self._sweep_clock = self._clock
        if step < -WINDOW_SECONDS:  # A bag has started again, or the clock was set.
            self._window.sweeps.clear()
            self._placer.restart_tracker()
        is_repeat = last and not step and np.array_equal(sweep.cloud.xyz, last.cloud.xyz)
        return len(sweep.cloud) > 0 and not is_repeat

    def _enter_world(self, world: str, world_from_sensor: np.ndarray) -> None:
        """Go on in this world, taking the sensor to be where it was at the last sweep."""
        self._row.move_frame(world_from_sensor @ np.linalg.inv(self.reference_from_sensor))
        self._placer.reference_from_sensor, self._world = world_from_sensor, world
        self._window.sweeps.clear()
        self._fitter.discard()

    def _place(
        self, sweep: Sweep, pose: np.ndarray | None, up: np.ndarray | None, deskewed: bool
    ) -> None:
        """Add the sweep to the window, in the reference frame."""
        placer, lost_tracks = self._placer, self._placer.lost_tracks
        if pose is None:
            placed = placer.place_without_pose(sweep, self._clock, up)
        else:
            placed = placer.place_by_pose(sweep, self._clock, pose, deskewed)
        if placer.lost_tracks > lost_tracks:
            self._row.numbers.mark_break(in_poses=True)
        for one in placed:
            self._window.add(one)

    def _is_fit_due(self) -> bool:
        sweeps = self._window.sweeps
        if self._fitter.is_busy or not self._window.is_full:
            return False
        waited = sweeps[-1].clock - self._fitted_at
        return waited > (WINDOW_SECONDS if self._row.is_pending else _CALM_SECONDS)

    def _start_fit(self) -> None:
        assert self._last is not None
        self._fitted_at = self._window.sweeps[-1].clock
        stamp = self._last.stamp - (self._sweep_clock - self._fitted_at)
        self._fitter.start(self._window, self._row.numbers, stamp)

    def _collect(self, wait: bool) -> list[WatchEvent]:
        """Take in the fit that has finished, if any, and return what it confirms."""
        if (done := self._fitter.collect(wait)) is None:
            return []
        self.fits += 1
        return self._row.update(done)

    def _list_notes(self) -> list[str]:
        sweeps = self._window.sweeps
        if self._last is None:
            notes = ["No sweep has come yet."]
        elif self._clock - (sweeps[-1].clock if sweeps else 0) > STALE_SECONDS:
            notes = ["No new points are coming from the sensor."]
        else:
            notes = []
        return [*notes, *self._row.notes, *filter(None, [self._fitter.note, self._log_problem])]

    def _report(self, events: list[WatchEvent]) -> list[WatchEvent]:
        """Return the events with those of statuses and notes, and write them all to the log."""
        if self._last is None:
            return []
        stamp, clock = self._last.stamp, self._clock
        events = [replace(event, time=stamp) for event in events]
        events += self._row.report_statuses(clock, stamp)
        self._noted_at = {
            key: at for key, at in self._noted_at.items() if clock - at < _NOTE_SECONDS
        }
        for note in self._list_notes():
            key = "".join(filter(str.isalpha, note))  # Notes that differ in numbers are alike.
            if key not in self._noted_at:
                events.append(WatchEvent(stamp, "note", None, None, note))
            self._noted_at[key] = clock
        is_state_due = clock - self._logged_at >= _STATE_SECONDS
        if self._log and (events or is_state_due):
            survey = self.survey
            records = [record_event(event, survey) for event in events]
            if self._logged_at == -np.inf:
                records.insert(0, {"time": stamp, "kind": "start", "sheet": self.sheet.name})
            elif is_state_due:
                records.append(record_survey("survey", survey))
            self._logged_at = clock if is_state_due else self._logged_at
            self._write(records)
        return events

    def _write(self, records: list[dict[str, Any]]) -> None:
        """Append to the log, if there is one. The watch goes on when the disk is full."""
        try:
            if self._log:
                self._log.append(records)
        except FileError as error:
            self._log_problem = f"The log has a gap: {error}."
