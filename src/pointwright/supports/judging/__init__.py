"""Judging a scan before its supports: doubled surfaces, drift and thin cover.

`judge_scan` needs only the labelled points, and `name_defects` the numbered supports. The fit and
the checks read the result as a `quality.ScanQuality`.
"""
