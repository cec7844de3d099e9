"""The tensor_array family."""
