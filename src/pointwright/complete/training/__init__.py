"""Training data, losses and the task for the one training loop."""
