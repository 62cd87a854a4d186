"""Trials of a model on shapes whose truth is known: scores, alignment, grasps and stress."""
