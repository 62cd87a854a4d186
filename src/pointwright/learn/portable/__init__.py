"""Networks as ONNX files: writing them, lowering their precision, and running them."""

import os

# ONNX Runtime's wheels report their use to Microsoft, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
