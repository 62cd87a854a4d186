"""Learning a scan's classes from a few marked points, and saving the result as a model."""
