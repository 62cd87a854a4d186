"""Turning recordings of a LiDAR into clean sweeps in a chosen frame.

Start at `pipeline.SweepPipeline`, whose method `_prepare_sweep` lists the steps for one sweep.
Other commands take a recording through `outputs`, and `paths` tells a recording from a scan.

- `recording` is the interface of every kind of recording, and `readers/` implements it.
- `drivers/` decodes the messages and packets of each maker into a `Sweep`.
- `times` gives each point a time, and `motion/` gives the sensor's pose at any time.
- `transformer` and `deskew` move the points by those poses, and `filters` removes points.
"""
