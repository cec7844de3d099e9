"""The two ops that only Paddle's backward pass through tensor arrays uses. Each becomes a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.formats.pir_encoding import Json

if TYPE_CHECKING:
    from xpir.passes.autodiff import Backward


def _add_n_array(back: Backward, arrays: list[SSAValue], _: dict[str, Any]) -> SSAValue:
    return back.sum(arrays) or arrays[0]


def _tensor_to_array(back: Backward, given: list[SSAValue], stated: dict[str, Any]) -> SSAValue:
    """The gradient of `array_to_tensor`."""
    array, gradient = given
    joined = back(pd_op.ArrayToTensorOp, array, axis=stated["axis"], use_stack=stated["use_stack"])
    back.run(back.emitted[:], [(joined, gradient)], [array])
    return back.dense(array)


ARRAY_GRADIENTS: dict[str, Callable[[Backward, list[SSAValue], dict[str, Any]], SSAValue]] = {
    "1.add_n_array": _add_n_array,
    "1.tensor_to_array": _tensor_to_array,
}


def ungroup_arrays(block: Json) -> None:
    """Gives each `add_n_array` its arrays directly, since a vector holds only tensors."""
    sums = {op["I"][0]["%"]: op for op in block["ops"] if op["#"] == "1.add_n_array"}
    if not sums:
        return
    kept: list[Json] = []
    for op in block["ops"]:
        if op["#"] == "0.combine" and op["O"][0]["%"] in sums:
            sums[op["O"][0]["%"]]["I"] = op["I"]
        else:
            kept.append(op)
    block["ops"] = kept
