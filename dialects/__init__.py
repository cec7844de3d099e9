"""The dialects: `pd_builtin`, `pd_op`, `pd_dist`, `pd_kernel`, `check` and `onnx`."""

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Dialect, Operation

from xpir.dialects import builtin, check, onnx, pd_dist, pd_kernel, pd_op
from xpir.dialects.core import mesh
from xpir.dialects.core.op import OPS
from xpir.dialects.core.types import ForeignType, TensorArrayType, VecType

__all__ = ["builtin", "check", "onnx", "pd_dist", "pd_kernel", "pd_op"]

BUILT_IN_OPS = frozenset(OPS)
"""The names of xpir's own ops. `OPS` also gains those that users define."""

_ATTRIBUTES = {
    "pd_builtin": [VecType],
    "pd_op": [TensorArrayType, ForeignType],
    "pd_dist": [mesh.MeshAttr],
    "pd_kernel": [pd_kernel.KeyAttr],
}


def all_dialects() -> list[Dialect]:
    """A dialect for each prefix among the ops defined so far, users' own included."""
    by_prefix: dict[str, list[type[Operation]]] = {}
    for op in (*OPS.values(), pd_kernel.KernelOp, pd_kernel.FusedOp):
        by_prefix.setdefault(op.dialect_name(), []).append(op)
    return [Dialect(name, ops, _ATTRIBUTES.get(name, [])) for name, ops in by_prefix.items()]


def load_dialects(context: Context) -> None:
    for dialect in (Builtin, *all_dialects()):
        context.load_dialect(dialect)
