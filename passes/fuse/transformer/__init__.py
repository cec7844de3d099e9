"""The rules of `fuse-transformer`, by the layer that they find."""
