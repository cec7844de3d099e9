"""From a fused kernel's ops and weights to a loop nest, and from its operands to a call."""
