"""From recordings to clean sweeps in a chosen frame."""
