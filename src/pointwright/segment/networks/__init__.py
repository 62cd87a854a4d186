"""Segmentation networks. Each maps a graph to class scores for its finest level."""
