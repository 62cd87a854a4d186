"""From messages and packets to sweeps."""
