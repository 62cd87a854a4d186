"""Removing channels: which weights they touch, what they are worth, and which of them go."""
