"""Simulated sensors: ray casting (`rays`), and a LiDAR's beams, noise and dust (`lidar`)."""
