"""Scoring a completion model on known shapes, with trials of alignment, stress and grasps."""
