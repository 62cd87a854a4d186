"""The kinds of `Recording`: ROS bags, packet captures and sequences of scans."""
