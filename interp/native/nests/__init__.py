"""The loop nests of inference, and the elementwise formulas that finish their results."""
