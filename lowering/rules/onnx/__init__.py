"""The rules of ONNX's ops."""
