"""Builds the `supports` model: `python -m shipped.supports`."""
