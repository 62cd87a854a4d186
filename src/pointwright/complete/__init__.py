"""Completing what the sensor did not see."""
