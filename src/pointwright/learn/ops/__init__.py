"""Neighbourhood operations: each a plain PyTorch definition and a fused CPU kernel."""
