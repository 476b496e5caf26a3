"""A module, with its connectors, as one ONNX file."""
