"""Has Paddle 2.6 write `example.pdmodel`, a file for xpir's to be held against."""

import tempfile
from pathlib import Path

import paddle
from paddle.base.proto.framework_pb2 import ProgramDesc
from paddle.nn import functional

paddle.enable_static()
x = paddle.static.data("x", [-1, 2, 4, 4])
filters = paddle.static.data("filters", [2, 2, 3, 3])
k = paddle.static.data("k", [1], "int64")

y = functional.hardswish(functional.conv2d(x, filters, padding=1))
y = functional.interpolate(functional.max_pool2d(y, 2), scale_factor=2, mode="bilinear")
y = paddle.tile(y - x, [1, 2, 1, 1]).transpose([0, 2, 3, 1]).reshape([-1, 8, 8])
left, right = paddle.split(functional.softmax(y), 2, axis=1)
y = paddle.matmul(paddle.concat([right, left], 1), y, transpose_y=True).clip(0, 1)
y = paddle.static.setitem(y, (slice(None), slice(k, k + 2)), y[:, :2])
outputs = [
    y.sum(1),
    y.argmax(2).astype("int32"),
    y.topk(2)[0],
    functional.adaptive_avg_pool2d(x, 1),
    x[:, ::-1],
]
with tempfile.TemporaryDirectory() as folder:
    executor = paddle.static.Executor(paddle.CPUPlace())
    paddle.static.save_inference_model(f"{folder}/m", [x, filters, k], outputs, executor)
    program = ProgramDesc.FromString(Path(folder, "m.pdmodel").read_bytes())
for op in program.blocks[0].ops:
    for attribute in [
        each for each in op.attrs if each.name in ("op_callstack", "with_quant_attr")
    ]:
        op.attrs.remove(attribute)
Path(__file__).with_name("example.pdmodel").write_bytes(program.SerializeToString())
