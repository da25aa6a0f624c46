"""Object detection with a network in an ONNX file."""
