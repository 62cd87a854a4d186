"""Builds the `aerial` model: `python -m shipped.aerial DATA`."""
