"""Labelling every point of a scan: data, networks, inference and scores."""
