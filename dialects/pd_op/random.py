"""The random family."""
