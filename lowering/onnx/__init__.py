"""Translation from `pd_op` to ONNX."""
