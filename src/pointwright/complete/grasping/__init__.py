"""Planning grasps for a parallel-jaw gripper on completed shapes."""
