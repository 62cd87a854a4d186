"""Geometry on plain arrays of points. It knows nothing of files, models or sensors.

`sampling`, `transforms`, `least_squares`, `planes` and `mesh` need only NumPy to load.
`neighbours`, `icp` and `scan_shape` add a k-d tree, and `cylinders` adds SciPy. The other modules
hold Numba kernels.
"""
