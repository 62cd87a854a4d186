"""Watching the roof supports around a sensor, sweep by sweep. Start at `monitor.SupportWatch`.

`window` joins the latest sweeps, and `observation` measures them as one scan. `numbers` keeps the
mine's numbers on the supports, `tracks` confirms their faults over several fits, and `log` writes
what changed.

The "reference frame" is the world of the sensor's poses, or without poses the sensor's own frame.
The "clock" counts the seconds of the stream from its start, and never jumps back as stamps may.
"""
