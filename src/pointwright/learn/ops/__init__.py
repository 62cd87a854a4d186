"""Neighbourhood operations that several networks share.

Each has a definition in plain PyTorch, named `plain_...`, and a fused Numba kernel for the CPU.
"""
