"""ONNX graphs, read as JAX functions and written from them."""
