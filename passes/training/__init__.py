"""Optimizers, recompute, and the state that a training step keeps."""
