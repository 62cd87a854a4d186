"""Builds the `objects` model: `python -m shipped.objects MESHES`."""
