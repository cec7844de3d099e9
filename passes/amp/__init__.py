"""Mixed precision, for inference and for training."""
