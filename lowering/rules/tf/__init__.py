"""The rules of TensorFlow's ops."""
