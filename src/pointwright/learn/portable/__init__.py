"""Networks as ONNX files: writing them, lowering their precision, and running them."""
