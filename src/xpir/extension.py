"""What it takes to define an op of your own, with its decomposition or its kernel."""

from xpir.dialects.core.attributes import BOOL, F32, I64, I64S, STR
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.fields import attribute, operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.types import Tensor, tensor_of
from xpir.interp.registry import kernel
from xpir.passes.decompose.registry import decomposition

__all__ = [
    "BOOL",
    "F32",
    "I64",
    "I64S",
    "STR",
    "Expr",
    "PdOp",
    "Tensor",
    "attribute",
    "decomposition",
    "kernel",
    "operand",
    "require",
    "result",
    "tensor_of",
]
