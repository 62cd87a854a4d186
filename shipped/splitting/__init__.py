"""Builds the classifiers that split clutter: `python -m shipped.splitting MESHES`."""
