"""Random small graphs, for comparing memplan's shapes with real runs in ONNX Runtime."""
