"""Writes a small model that breaks in float16, and eight samples, into the current folder."""

import numpy as np

import xpir

b = xpir.Builder()
tokens, keep = b.input("tokens", [-1, 16, 32]), b.input("keep", [-1, 16, 1])
with b.name_scope("encoder"):
    hidden = b.linear(b.gelu(b.linear(tokens, 64)), 32) * keep  # padding rows become zero
with b.name_scope("normalize"):
    length = b.sqrt(b.sum(b.square(hidden), [-1], keepdim=True) + 1e-12)
    unit = hidden / length
with b.name_scope("head"):
    b.output("scores", b.linear(b.tanh(b.linear(unit, 64)), 8))
b.program().save("model.json")

rng = np.random.default_rng(0)
for index in range(8):
    np.savez(
        f"sample{index}.npz",
        tokens=rng.standard_normal((4, 16, 32), np.float32),
        keep=(rng.random((4, 16, 1)) < 0.8).astype(np.float32),
    )
