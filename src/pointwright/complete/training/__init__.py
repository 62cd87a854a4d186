"""Training a completion model: its options, its data, and its task for the training loop."""
