"""From a model's answers to predictions that people can use; and running an ONNX file. Nothing here imports torch."""
