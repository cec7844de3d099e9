"""`conditional_block_grad` and `while_grad`, laid out as Paddle 2.6 saves them."""

import numpy as np
import pytest

import xpir
from xpir.dialects.analysis.verifier import verify
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate

X, W = np.linspace(1, 2, 40, dtype=np.float32), np.full(40, 3, np.float32)
SCALAR = {"is_scalar_condition": True}
DROPOUT = {"dropout_prob": 0.25, "dropout_implementation": "upscale_in_train"}


def op(type, inputs, outputs, **attributes):
    """Slots are written as `X=a,b Y=c`."""
    slots = [
        {slot: names.split(",") for slot, names in (word.split("=") for word in text.split())}
        for text in (inputs, outputs)
    ]
    new = LegacyOp(type, *slots, attributes)
    new.attribute_types = {"sub_block": "BLOCK"} if "sub_block" in attributes else {}
    return new


def fill(name, value, dtype=3):
    return op("fill_constant", "", f"Out={name}", value=value, shape=[1], dtype=dtype)


def run(blocks, outputs, **feeds):
    feeds |= {"x": X, "w": W}
    blocks[0] += [op("fetch", f"X={name}", "", col=i) for i, name in enumerate(outputs.split())]
    names = {n for ops in blocks for each in ops for names in each.outputs.values() for n in names}
    variables = {name: Variable(name) for name in names}
    for name in names:
        if name.startswith("array"):
            variables[name] = Variable(name, kind="LOD_TENSOR_ARRAY")
    for name, x in feeds.items():
        variables[name] = Variable(name, dtype=x.dtype.name, shape=x.shape, need_check_feed=True)
    local = {name: variables.pop(name) for name in names if name.startswith("_")}
    inner = [LegacyBlock(local, ops, 0) for ops in blocks[1:]]
    module = translate(LegacyProgram([LegacyBlock(variables, blocks[0]), *inner]), {})
    verify(module)
    return xpir.Executor(xpir.Program(module), seed=0).run(feeds)


def reads(names):
    """A gradient block. All that matters of it is whose gradients it reads."""
    return [op("assign", f"X={name}@GRAD", "Out=_ignored") for name in names.split()]


@pytest.mark.parametrize("taken", [True, False])
def test_a_branch_gives_zeros_where_it_is_not_taken(taken):
    shared = "Cond=c Input=x,w"
    main = [
        op("conditional_block", shared, "Out=a Scope=s", sub_block=1, **SCALAR),
        op("cast", "X=c", "Out=mask", out_dtype=2),
        op("select_input", "Mask=mask X=w,a", "Out=y"),
        op("fill_any_like", "X=y", "Out=y@GRAD", value=1.0),
        op("select_output", "Mask=mask X=y@GRAD", "Out=other@GRAD,a@GRAD"),
        op(
            "conditional_block_grad",
            f"{shared} Out=a Out@GRAD=a@GRAD Scope=s",
            "Input@GRAD=x@GRAD@RENAME@0,@EMPTY@",
            sub_block=2,
        ),
    ]
    body = [op("elementwise_mul", "X=x Y=w", "Out=_p"), op("assign", "X=_p", "Out=a")]
    (gradient,) = run([main, body, reads("a _p")], "x@GRAD@RENAME@0", c=np.array([taken]))
    assert (gradient == W * taken).all()


def loop(body, differentiated, trips, before=(), after=(), carried="h"):
    """Differentiates the sum of `h`, which starts as `x`."""
    shared = f"X={carried},w,i,n"
    main = [
        op("assign", "X=x", "Out=h"),
        fill("i", 0),
        *before,
        op("less_than", "X=i Y=n", "Out=go"),
        op("while", f"Condition=go {shared}", f"Out={carried},i,go StepScopes=s", sub_block=1),
        *after,
        op(
            "while_grad",
            f"{shared} Out={carried},i,go Out@GRAD={carried}@GRAD StepScopes=s",
            f"X@GRAD={carried}@GRAD,w@GRAD,@EMPTY@,@EMPTY@",
            sub_block=2,
            original_output_grad=[f"{carried}@GRAD"],
        ),
    ]
    if not after:
        main.insert(-1, op("fill_any_like", "X=h", "Out=h@GRAD", value=1.0))
    else:
        main.append(op("read_from_array", "X=array@GRAD I=zero X_W=x", "Out=h@GRAD"))
    step = [op("increment", "X=i", "Out=i"), op("less_than", "X=i Y=n", "Out=go")]
    blocks = [main, body(step), reads(differentiated)]
    return run(blocks, "h h@GRAD w@GRAD", n=np.array([trips]))


@pytest.mark.parametrize("trips", [0, 1, 3])
def test_a_loop_goes_back_through_each_trip(trips):
    def body(step):
        return [op("elementwise_mul", "X=h Y=w", "Out=_p"), op("assign", "X=_p", "Out=h"), *step]

    _, by_x, by_w = loop(body, "h _p", trips)
    np.testing.assert_allclose(by_x, W**trips)
    np.testing.assert_allclose(by_w, trips * X * W ** (trips - 1), rtol=1e-6)


def test_no_gradient_flows_where_the_gradient_block_has_none():
    def body(step):
        return [
            op("scale", "X=w", "Out=_held"),
            op("elementwise_mul", "X=h Y=_held", "Out=h"),
            *step,
        ]

    _, by_x, by_w = loop(body, "h", 2)
    assert (by_x == 9).all()
    assert not by_w.any()


def test_the_way_back_uses_the_masks_that_each_trip_drew():
    def body(step):
        return [op("dropout", "X=h", "Out=h Mask=_mask", **DROPOUT), *step]

    h, by_x, _ = loop(body, "h", 3)
    assert 0 < np.count_nonzero(h) < 0.6 * len(h)  # one mask, used three times, would keep 0.75
    np.testing.assert_allclose(by_x * X, h, rtol=1e-6)


def test_a_draw_inside_a_translated_op_is_recorded_too():
    def body(step):
        return [op("dropout_nd", "X=h", "Out=h", axis=[0], **DROPOUT), *step]

    h, by_x, _ = loop(body, "h", 2)
    assert 0 < np.count_nonzero(h) < len(h)
    np.testing.assert_allclose(by_x * X, h, rtol=1e-6)


def test_a_loop_over_an_array():
    def body(step):
        product = op("elementwise_mul", "X=_item Y=w", "Out=_p")
        write = op("write_to_array", "X=_p I=i", "Out=array")
        return [op("read_from_array", "X=array I=i", "Out=_item"), product, *step, write]

    before = [fill("zero", 0), op("write_to_array", "X=x I=zero", "Out=array")]
    after = [
        op("read_from_array", "X=array I=i", "Out=h"),
        op("fill_any_like", "X=h", "Out=ones", value=1.0),
        op("write_to_array", "X=ones I=i", "Out=array@GRAD@RENAME@0"),
        op("write_to_array", "X=ones I=zero", "Out=array@GRAD@RENAME@1"),
        op("sum", "X=array@GRAD@RENAME@0,array@GRAD@RENAME@1", "Out=array@GRAD"),
    ]
    _, by_x, by_w = loop(body, "array _item _p", 2, before, after, carried="array")
    np.testing.assert_allclose(by_x, W**2 + 1)
    np.testing.assert_allclose(by_w, 2 * X * W, rtol=1e-6)
