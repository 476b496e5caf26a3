"""Using a checkpoint: evaluations, and exports to ONNX. Each is a small job."""
