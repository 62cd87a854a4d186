"""The live step that watches roof supports, and publishes them as diagnostics and markers."""

import logging
from typing import Any

import numpy as np

from pointwright.geometry.transforms import axes_from_z
from pointwright.io.formats import StrPath
from pointwright.learn.task import Model
from pointwright.live import messages
from pointwright.live.step import LiveStep, LiveSweep, Messages
from pointwright.options import spell_flags
from pointwright.sensor.drivers import ros
from pointwright.sensor.sweep import with_positions
from pointwright.supports.sheet import Limits, Sheet
from pointwright.supports.watch.log import record_support
from pointwright.supports.watch.monitor import SupportWatch
from pointwright.supports.watch.state import WatchedSupport, WatchEvent, WatchSurvey

_logger = logging.getLogger("pointwright")

_DIAGNOSTICS, _MARKERS = "/diagnostics", "markers"
_LEVELS = {"pass": "ok", "unknown": "warn", "fail": "error", "stale": "stale"}
_COLOURS = {
    "pass": (0.18, 0.55, 0.42, 0.8),
    "unknown": (0.85, 0.6, 0.0, 0.8),
    "fail": (0.78, 0.2, 0.12, 0.9),
    "stale": (0.5, 0.5, 0.5, 0.4),
}
_MARKER_LIFETIME_SECONDS = 3  # If the node dies, no green support is left on the screen.
_REDRAW_SECONDS = 1.0
_TEXT_HEIGHT_M, _TEXT_ABOVE_LEGS_M = 0.3, 0.9
_MARKERS_PER_SUPPORT = 4  # Its legs.


class SupportStep(LiveStep):
    """Feeds a `SupportWatch`. It publishes diagnostics for each sweep, and markers for each fit."""

    result = "supports"
    topics = {_MARKERS: messages.MARKERS, _DIAGNOSTICS: messages.DIAGNOSTICS}  # noqa: RUF012

    def __init__(
        self,
        model: StrPath | Model | None,
        support: StrPath | Sheet,
        *,
        limits: StrPath | Limits | None = None,
        first_number: int = 1,
        sensor_at: int | None = None,
        reverse: bool = False,
        log: StrPath | None = None,
    ) -> None:
        """The arguments are those of `SupportWatch`."""
        self._watch = SupportWatch(
            support,
            limits=limits,
            first_number=first_number,
            sensor_at=sensor_at,
            reverse=reverse,
            log=log,
            model=model,
            background=True,
        )
        self._log = log
        self._stamp, self._sensor, self._world = 0.0, "", ""
        self._shown: tuple[object, ...] = ()
        self._statuses: list[Any] = []
        self._drawn_at = -np.inf
        self._raised = 0

    def warm_up(self) -> None:
        self._watch.warm_up()

    def process(self, sweep: LiveSweep) -> Messages:
        rotation = sweep.upright_from_sensor
        if len(sweep.imu):
            imu_from_lidar = np.eye(4)
            imu_from_lidar[:3, 3] = -sweep.imu_position
            self._watch.add_imu(sweep.imu, imu_from_lidar)
        self._stamp, self._sensor = sweep.stamp, sweep.frame
        if sweep.world and sweep.world_from_sensor is not None:
            self._world = sweep.world
        events = self._watch.add_sweep(
            with_positions(sweep.upright, sweep.upright.xyz @ rotation),
            sweep.stamp,
            world_from_sensor=sweep.world_from_sensor,
            world=self._world,
            up=rotation[2] if sweep.is_levelled else None,
            point_times=sweep.times if len(sweep.imu) else None,
            deskewed=sweep.is_deskewed,
        )
        return self._build_messages(events, sweep.stamp)

    def report_silence(self, seconds: float) -> Messages:
        return self._build_messages(self._watch.flush(seconds), self._stamp + seconds)

    def close(self) -> None:
        self._watch.close()

    def summarise(self) -> dict[str, Any]:
        self._log_events(self._watch.flush())  # A short run may have had no fit yet.
        survey = self._watch.survey
        return {
            "verdict": survey.verdict,
            "fits": self._watch.fits,
            "faults_raised": self._raised,
            "supports": [record_support(support) for support in survey.supports],
            "notes": survey.notes,
            "log": self._log and str(self._log),
            "line": f"At the end: {survey.describe_counts()}. Faults raised: {self._raised}",
        }

    def _log_events(self, events: list[WatchEvent]) -> None:
        for event in events:
            self._raised += event.kind == "fault"
            if event.kind == "note":
                _logger.warning("%s", event.message)
            elif event.kind != "status":  # Not as warnings, of which each kind is shown only once.
                _logger.info("%s", f"Support {event.support}: {event.message}")

    def _build_messages(self, events: list[WatchEvent], time: float) -> Messages:
        self._log_events(events)
        survey = self._watch.survey
        shown = self._watch.fits, survey.notes, [one.status for one in survey.supports]
        is_new = shown != self._shown
        if is_new:
            self._shown, self._statuses = shown, self._build_statuses(survey)
        header = ros.build_header(time, self._world or self._sensor)
        built = {_DIAGNOSTICS: messages.build_diagnostics(header, self._statuses)}
        if self._sensor and (is_new or abs(time - self._drawn_at) >= _REDRAW_SECONDS):
            built[_MARKERS], self._drawn_at = self._build_markers(survey), time
        return built

    def _build_statuses(self, survey: WatchSurvey) -> list[Any]:
        """Return a status for the whole view, and then one for each support."""
        is_stale = len(survey.numbers("stale")) == len(survey.supports)
        words = " ".join([survey.describe_counts() + ".", *map(spell_flags, survey.notes)])
        values = {"verdict": survey.verdict, "sheet": self._watch.sheet.name}
        level = "stale" if is_stale else _LEVELS[survey.verdict]
        statuses = [
            messages.build_status("pointwright: supports", level, words, values, self._sensor)
        ]
        for one in survey.supports:
            name, level = f"pointwright: support {one.number}", _LEVELS[one.status]
            statuses.append(
                messages.build_status(name, level, one.message, _list_values(one), self._sensor)
            )
        return statuses

    def _build_markers(self, survey: WatchSurvey) -> Any:
        # A track by the IMU is not in tf, so without a world they are drawn around the sensor.
        pose = np.eye(4) if self._world else np.linalg.inv(self._watch.reference_from_sensor)
        header = ros.build_header(self._stamp, self._world or self._sensor)
        markers = [one for support in survey.supports for one in _draw(support, header, pose)]
        for marker in markers:
            marker.lifetime = messages.build(
                "builtin_interfaces/Duration", sec=_MARKER_LIFETIME_SECONDS
            )
        return messages.build_markers(header, markers)


def _list_values(support: WatchedSupport) -> dict[str, object]:
    """Return the keys and values of a support's status. A stale one has no figures."""
    values: dict[str, object] = {
        "support": support.number,
        "status": support.status,
        "faults": " ".join(support.faults),
        "measured_at": f"{support.time:.3f}",
        "passed_at": "" if support.passed_at is None else f"{support.passed_at:.3f}",
    }
    if support.status == "stale":
        return values
    values |= {"unknown": " ".join(support.unknown), "not_checked": " ".join(support.not_checked)}
    for name, (value, sd) in record_support(support)["figures"].items():
        values |= {name: value, f"{name}_sd": sd}
    return values


def _draw(support: WatchedSupport, header: Any, frame_from_reference: np.ndarray) -> list[Any]:
    """Return a support's number, its legs and its canopy. A stale one has only its number."""
    if (outline := support.outline) is None:
        return []
    number, colour = support.number, _COLOURS[support.status]
    foot, top = outline.legs[:2].mean(axis=0)
    above = frame_from_reference @ _place_along(top, top - foot, _TEXT_ABOVE_LEGS_M)
    text = " ".join([str(number), *support.faults, *["stale"] * (support.status == "stale")])
    size = (0.0, 0.0, _TEXT_HEIGHT_M)
    markers = [
        messages.build_marker(header, "numbers", number, "text", above, size, colour[:3], text=text)
    ]
    if support.status == "stale":
        return markers
    for index, (foot, top) in enumerate(outline.legs, _MARKERS_PER_SUPPORT * number):
        length = float(np.linalg.norm(top - foot))
        pose = frame_from_reference @ _place_along(foot, top - foot, length / 2)
        size = (outline.leg_diameter, outline.leg_diameter, length)
        markers.append(messages.build_marker(header, "legs", index, "cylinder", pose, size, colour))
    if outline.reference_from_canopy is not None:
        pose, box = frame_from_reference @ outline.reference_from_canopy, outline.canopy_size
        markers.append(messages.build_marker(header, "canopies", number, "cube", pose, box, colour))
    return markers


def _place_along(start: np.ndarray, direction: np.ndarray, metres: float) -> np.ndarray:
    """Return the (4, 4) pose that lies this far from `start`, with its z along `direction`."""
    pose = np.eye(4)
    pose[:3, :3] = axes_from_z(direction, np.eye(3)[np.abs(direction).argmin()]).T
    pose[:3, 3] = start + metres * pose[:3, 2]
    return pose
