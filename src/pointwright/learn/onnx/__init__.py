"""Networks as ONNX files: exporting them, quantising them, and running them without PyTorch."""
