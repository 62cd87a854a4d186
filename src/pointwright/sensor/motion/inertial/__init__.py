"""LiDAR-inertial odometry, for confined scenes that repeat, such as a longwall face.

`tracker` reads as the algorithm. `kalman` follows the IMU, `matching` registers a sweep to the
planes of `surfels`, and `recorded` runs the tracker over a recording.
"""
