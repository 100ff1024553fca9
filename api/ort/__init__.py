"""ONNX Runtime's Python interface, apart from the session itself."""
