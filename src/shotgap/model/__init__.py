"""A fitted model: its parts, its folder and its ONNX file."""
