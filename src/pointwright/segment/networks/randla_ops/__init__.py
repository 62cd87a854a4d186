"""The operations that only `randla` and `nfe` use, each in plain PyTorch and as a CPU kernel."""
