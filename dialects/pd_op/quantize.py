"""The quantize family."""
