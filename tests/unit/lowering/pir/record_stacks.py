"""Writes stacks.json. Run it with the Python of Paddle 3.3."""

from pathlib import Path

import paddle
from paddle.static import nn

paddle.enable_static()
paddle.set_flags({"FLAGS_save_cf_stack_op": True})


def body(i, h):
    return i + 1, paddle.concat([h.cos(), x]).prod([0], True)


x, count = paddle.static.data("x", [1], "float64"), paddle.static.data("count", [1], "int64")
x.stop_gradient = False
h = nn.while_loop(lambda i, _: i < count, body, [paddle.zeros([1], "int64"), x * 1])[1]
y = nn.cond(count > 2, lambda: h.sin().exp(), lambda: h * h)
for col, value in enumerate([y, *paddle.static.gradients([y], [x])]):
    paddle._pir_ops.fetch(value, f"out{col}", col)
path = Path(__file__).with_name("stacks.json")
paddle.base.core.serialize_pir_program(paddle.static.default_main_program(), str(path))
