"""The rules of ONNX Runtime's own ops, in the domain com.microsoft."""
