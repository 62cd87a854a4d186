"""Simulated sensors: rays, noise and dust."""
