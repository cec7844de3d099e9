"""The fused family."""
