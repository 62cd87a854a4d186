"""Decoding the messages and packets of ROS, Livox, Ouster and Velodyne into sweeps."""
