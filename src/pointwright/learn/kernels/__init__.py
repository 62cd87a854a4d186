"""The Numba kernels of the networks' operations. They take arrays, so they need no PyTorch."""
