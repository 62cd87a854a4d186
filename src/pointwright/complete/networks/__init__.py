"""The completion networks. Only these and training import torch."""
