"""The loop nests of gradients and optimizers."""
