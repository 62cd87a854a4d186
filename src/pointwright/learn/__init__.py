"""What all tasks share: model files, training, pruning, ONNX and the operations of networks."""
