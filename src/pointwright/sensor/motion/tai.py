"""Telling whether a sensor counts in TAI, as under PTP, while its motion counts in UTC."""

from pointwright.sensor.motion.frames import Chain
from pointwright.sensor.sources.recording import Recording

TAI_AHEAD = 37.0
"""Seconds by which TAI has been ahead of UTC since 2017."""
_YEAR_2017 = 1_483_228_800.0
_LONGEST_DELAY = 1.5
"""Seconds between the sensing of something and its recording."""


def runs_on_tai(
    recording: Recording, topic: str, start: float, movement: Chain, recorded: bool
) -> bool:
    """Return whether the sweeps, which begin at `start`, are 37 s ahead of the motion.

    Motion that is `recorded` beside the sweeps is compared with them through the recorder's clock.
    That of a file is compared by how much of the run it covers.
    """
    tracks = [link.trajectory for link, _ in movement.steps if link.trajectory.bounded]
    if start < _YEAR_2017 or not tracks or not all(len(track.times) for track in tracks):
        return False
    sweeps = recording.topics[topic]
    lead = start - sweeps.first_logged - (recording.motion_lead if recorded else 0)
    ahead = abs(lead - TAI_AHEAD) < _LONGEST_DELAY
    if ahead and recorded:
        return True
    first, last = max(t.times[0] for t in tracks), min(t.times[-1] for t in tracks)
    length = sweeps.length + _LONGEST_DELAY
    as_given, shifted = (
        round(max(min(last, begin + length) - max(first, begin), 0), 3)
        for begin in (start, start - TAI_AHEAD)
    )
    if ahead:
        return shifted >= as_given and shifted > 0
    # A PTP clock may also be set to UTC, so its mode alone proves nothing.
    return shifted > 0 and not as_given and recording.uses_ptp(topic)
