"""The scatter family."""
