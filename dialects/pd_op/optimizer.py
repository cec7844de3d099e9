"""The optimizer family."""
