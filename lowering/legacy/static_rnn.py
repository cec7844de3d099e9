"""Translates `recurrent`, the op of Paddle 1's `StaticRNN` and `layers.rnn`, into a loop."""

from collections.abc import Callable

from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.types import Tensor
from xpir.errors import XpirError
from xpir.lowering.legacy.translation import Translation
from xpir.lowering.ssa.variables import Key, Variables


def recurrent(values: Variables, sub_block: Callable[[Translation], None], op: Translation) -> None:
    """Within the block, the names of the inputs and outputs stand for one step of them."""
    op.emitted.clear()  # a first run may have recorded random numbers, and has no gradient
    ops, outputs = Ops(op), op.source.outputs.get("outputs", [])
    sequences = dict(zip(op.source.inputs["inputs"], op.inputs("inputs"), strict=True))
    if not sequences:
        raise XpirError("it has no input to tell the number of steps")
    op.inputs("parameters")
    earlier, later = op.attribute("ex_states", ()), op.attribute("states", ())
    is_reverse, index = op.attribute("reverse", False), op.attribute("sub_block")
    count = ops.tensor(ops.wrap(next(iter(sequences.values()))).size(0))
    counter, condition = ("counter", index), ("condition", index)
    carried: dict[Key, Expr] = {counter: ops.tensor(0), condition: count > 0}
    for name, state in zip(earlier, op.inputs("initial_states"), strict=True):
        carried[name, index] = ops.wrap(state)
    for name in outputs:
        if not isinstance(type := op.names.declared(name), Tensor):
            raise XpirError(f"its output '{name}' must be a tensor")
        carried[name, index] = ops.create_array(dtype=type.dtype)
    values.declare(carried)
    for key, value in carried.items():
        values.set(key, value.ir)

    def held(ops: Ops, key: Key) -> Expr:
        value = values.get(key)
        assert value is not None
        return ops.wrap(value)

    def body() -> None:
        inner = Ops(Emitter.at_end(values.block, op.location))
        step, steps = held(inner, counter), inner.wrap(count.ir)
        values.declare([*sequences, *earlier, *outputs])
        position = steps - 1 - step if is_reverse else step
        for name, whole in sequences.items():
            values.set(name, inner.wrap(whole).gather(position, 0).ir)
        for name in earlier:
            values.set(name, held(inner, (name, index)).ir)
        sub_block(op)
        for name, new in zip(earlier, later, strict=True):
            values.set((name, index), held(inner, new).ir)
        for name in outputs:
            array = held(inner, (name, index))
            longer = inner.array_write_(array, held(inner, name), inner.array_length(array))
            values.set((name, index), longer.ir)
        values.set(counter, (following := step + 1).ir)
        values.set(condition, (following < steps).ir)

    last = op.emitted[-1]
    values.loop(index, condition, carried, body, op.location)
    while last := last.next_op:
        op.emitted.append(last)
    stacked = [ops.array_to_tensor(held(ops, (name, index)), use_stack=True) for name in outputs]
    op.bind_all([(x.flip(axis=[0]) if is_reverse else x).ir for x in stacked], "outputs")
