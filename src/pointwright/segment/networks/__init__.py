"""Segmentation networks. Each maps a graph of voxels to class logits for its finest level.

A network has a settings file, which does not load PyTorch, and a network file, which does.
`table.py` lists the settings.
"""
