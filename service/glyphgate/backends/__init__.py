"""What runs a model: ONNX Runtime, on a CPU or on CUDA."""
