"""Network files, their import and their quantisers."""

import os

# ONNX Runtime's builds report usage over HTTPS, unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
