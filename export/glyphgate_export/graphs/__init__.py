"""The encoder as ONNX graphs, written node by node so that no tracer bakes a shape in."""
