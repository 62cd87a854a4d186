"""The poses of the sensor: from tf, odometry topics, pose files, ICP or an IMU."""
