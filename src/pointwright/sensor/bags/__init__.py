"""The containers of ROS messages, read front to back, so that a cut-off file gives what it has."""
