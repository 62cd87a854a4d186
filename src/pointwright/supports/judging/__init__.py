"""Judging a scan before its supports: doubled surfaces, drift and thin cover.

`judge_scan` needs only the labelled points, `add_drift` the fitted supports, and `name_defects`
the numbered ones. The fit and the checks read the result as a `quality.ScanQuality`.
"""
