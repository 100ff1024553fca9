"""The rules of the domain ai.onnx.ml."""
