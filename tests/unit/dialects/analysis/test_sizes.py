"""Symbolic sizes find the equalities that matter, and claim none that a run breaks."""

import contextlib
import os
import random

import numpy as np
import pytest
from size_claims import check_size_claims

import xpir
from xpir.dialects.analysis.queries import inputs, outputs
from xpir.dialects.analysis.sizes import SymbolicSizes

SEEDS = range(int(os.environ.get("XPIR_RANDOM_PROGRAMS", "12")))


def shapes_of(b, *values, **options):
    """The symbolic shapes of the inputs, and then of the values."""
    for index, value in enumerate(values):
        b.output(f"y{index}", value)
    module = b.program().module
    sizes = SymbolicSizes.of(module, **options)
    ends = [*(op.out for op in inputs(module).values()), *dict(outputs(module)).values()]
    return [sizes.shape(value) for value in ends]


def size(b, x, axis):
    return b.slice(b.shape(x), [axis], [axis + 1], axes=[0])


def conv(b, x, window, stride, padding):
    filter = b.full(shape=[2, 2, window, window], value=0.25)
    return b.conv2d(x, filter, strides=[stride] * 2, paddings=[padding] * 2)


def test_windows_with_one_formula_give_one_size():
    b = xpir.Builder()
    x = b.input("x", [-1, 2, -1, -1])
    windows = [(3, 1, 1), (3, 2, 1), (1, 2, 0), (2, 2, 0)]
    x, same, wide, narrow, other = shapes_of(b, *(conv(b, x, *each) for each in windows))
    assert same == x
    assert wide == narrow
    assert other[0] == x[0]
    assert len({x[2], wide[2], wide[3], other[2]}) == 4


def test_broadcasting_makes_no_sizes_equal_but_concat_does():
    b = xpir.Builder()
    x, y, z = (b.input(name, [-1, -1]) for name in "xyz")
    x, y, z, xy, yx, again, joined = shapes_of(b, x + y, y + x, x + y + x, b.concat([x, z], 1))
    assert xy == yx == again
    assert len({x[0], y[0], xy[0]}) == 3
    assert x[0] == z[0] == joined[0]
    assert x[1] != z[1]


def test_an_op_that_may_not_run_proves_nothing():
    b = xpir.Builder()
    x, y = b.input("x", [-1, 2]), b.input("y", [-1, 2])
    b.concat([x, y], 1)
    x, y, *_ = shapes_of(b, x, y)
    assert x != y


@pytest.mark.parametrize("nonempty", [False, True])
def test_a_zero_copies_a_size_only_from_a_tensor_that_is_not_empty(nonempty):
    b = xpir.Builder()
    x = b.input("x", [-1, -1, 8])
    targets = [0, 0, 2, 4], [0, 0, -1, 4]
    x, plain, rest = shapes_of(b, *(b.reshape(x, t) for t in targets), nonempty_inputs=nonempty)
    assert rest == (*x[:2], 2, 4)
    assert (plain == rest) == nonempty


def test_a_loop_keeps_only_the_sizes_that_no_trip_changes():
    module = xpir.parse("""
        %x = pd_op.data(name = "x", shape = [-1, -1])
        %go = pd_op.data(name = "go", shape = [], dtype = i1)
        %axis = pd_op.full(shape = [1], value = 1, dtype = i32)
        %grown, %late = pd_op.while(%go, %x, %x) body {
        ^bb0(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>):
          %parts = pd_builtin.combine(%a, %x)
          %longer = pd_op.concat(%parts, %axis)
          pd_op.yield(%go, %longer, %a)
        }
        pd_op.fetch(%grown, name = "grown", col = 0)
        pd_op.fetch(%late, name = "late", col = 1)
    """).module
    sizes = SymbolicSizes.of(module)
    x = sizes.shape(inputs(module)["x"].out)
    grown, late = (sizes.shape(value) for _, value in outputs(module))
    assert grown[0] == late[0] == x[0]
    assert len({x[1], grown[1], late[1]}) == 3


def random_step(b, draw, values):
    values = [value for value in values if value.shape]
    pick, x, y = draw.choice, draw.choice(values[-2:]), draw.choice(values)
    rank, axis = len(x.shape), draw.randrange(len(x.shape))

    def number():
        own, other = size(b, x, draw.randrange(rank)), size(b, y, draw.randrange(len(y.shape)))
        two = b.full(shape=[1], value=2, dtype="int32")
        computed = [own * other, own + other, b.scale(own, 1.0, bias=-1), b.floor_divide(own, two)]
        return pick([own, own, other, pick(computed)])

    def target():
        kept = [pick([0, size(b, x, axis)]) for axis in range(draw.randrange(rank))]
        return [*kept, *pick([[-1], [number(), -1], [-1, 2], [number()], [number(), number()]])]

    return pick(
        [
            *[lambda: b.reshape(x, target())] * 3,
            lambda: b.reshape(x, b.shape(pick([x, y]))),
            lambda: x + y,
            lambda: b.matmul(x, y, transpose_y=True),
            lambda: b.transpose(x, perm=draw.sample(range(rank), rank)),
            lambda: b.concat([x, y], axis),
            lambda: b.stack([x, y], axis=axis),
            lambda: b.flatten(x, start_axis=axis, stop_axis=-1),
            lambda: b.unsqueeze(x, [axis]),
            lambda: b.slice(x, [pick([0, 1, -1])], [pick([number(), 2**31 - 1])], axes=[axis]),
            lambda: b.expand(b.sum(x, [axis], keepdim=True), b.shape(pick([x, y]))),
            lambda: b.tile(x, [pick([1, 2, number()])]),
            lambda: pick(b.split(x, [number(), -1], axis)),
            lambda: conv(b, x, pick([1, 2, 3]), pick([1, 2]), pick([0, 1])),
            lambda: b.pool2d(
                x,
                [pick([1, 2, 3])] * 2,
                strides=[pick([1, 2, 3])] * 2,
                pooling_type="max",
                ceil_mode=pick([False, True]),
                padding_algorithm=pick(["EXPLICIT", "SAME"]),
            ),
        ]
    )()


def results(program, feeds):
    try:
        return xpir.Executor(program).run(feeds)
    except xpir.XpirError:
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_random_shape_arithmetic_holds_at_all_sizes(seed):
    draw, runs = random.Random(seed), 0
    while runs < 8:
        b = xpir.Builder()
        values = [b.input(name, [-1, 2, -1, -1]) for name in "xy"]
        while len(values) < 6:
            with contextlib.suppress(xpir.XpirError):
                values.append(random_step(b, draw, values))
        b.output("z", values[-1])
        program = b.program().apply("dce")
        for _ in range(8):
            first, second = ([draw.choice([0, 1, 1, 2, 3, 4]) for _ in range(3)] for _ in "xy")
            feeds = {
                name: np.arange(2 * n * h * w, dtype="float32").reshape(n, 2, h, w) % 5
                for name, (n, h, w) in {"x": first, "y": draw.choice([first, second])}.items()
            }
            if (expected := results(program, feeds)) and check_size_claims(program, feeds):
                runs += 1
                (got,) = xpir.Executor(program.apply("simplify")).run(feeds)
                np.testing.assert_array_equal(got, expected[0], strict=True)


def test_concat_refuses_tensors_of_unequal_ranks():
    b = xpir.Builder()
    with pytest.raises(xpir.XpirError, match="one rank"):
        b.concat([b.input("x", [2, 3]), b.input("y", [2])], 1)


def test_a_squeeze_of_a_dynamic_size_is_followed_only_where_its_rank_is_enforced():
    b = xpir.Builder()
    x = b.input("x", [-1, -1, -1])
    x, used, fetched = shapes_of(b, b.relu(b.squeeze(x, [1])), b.squeeze(x, [1]))
    assert used == (x[0], x[2])
    assert not set(fetched) & set(x)
