"""The ROS 2 node of `run_live`. Start at `node.LiveNode`."""
