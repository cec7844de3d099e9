"""Writes around what Paddle's linear algebra kernels refuse, leave unset, or shape wrongly."""

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import tensor_of, tensors_in, type_of
from xpir.lowering.legalize import IllegalOp
from xpir.passes.decompose.rewriting import Rewrite


def is_read_forward(value: SSAValue) -> bool:
    return any(not isinstance(use.operation, pd_op.GradOp) for use in value.uses)


def left_out_results(op: PdOp, emit: Emitter) -> list[SSAValue] | None:
    """A result that the attributes do not ask for has no storage, or in older releases is full."""
    is_empty = [bool(result.uses) and tensor_of(result).shape == (0,) for result in op.results]
    if not any(is_empty):
        return None
    return [
        emit(pd_op.FullOp, shape=[0], value=0, dtype=tensor_of(result).dtype) if empty else result
        for result, empty in zip(emit.insert(op.clone()).results, is_empty, strict=True)
    ]


def lstsq(op: pd_op.LstsqOp, emit: Emitter) -> list[SSAValue] | None:
    """The kernel drops the axes of a batch of one."""
    x, y = map(Ops(emit).wrap, (op.x, op.y))
    if x.rank == 2 or max(x.shape[:-2]) > 1:
        return None
    solution, *others = emit.insert(op.clone()).results
    sizes = [*x.sizes()[:-2], x.size(-1), y.size(-1)]
    return [x.ops.wrap(solution).reshape(sizes).ir, *others]


def einsum(op: pd_op.EinsumOp, emit: Emitter) -> None:
    if len(tensors_in(type_of(op.x))) > 2:
        raise IllegalOp("its kernel takes at most two operands")


def eigvalsh(op: pd_op.EigvalshOp, emit: Emitter) -> None:
    if op.is_test and op.eigenvectors.uses:
        raise IllegalOp("it leaves the eigenvectors out")


def svdvals(op: PdOp, emit: Emitter) -> None:
    if tensor_of(op.operands[0]).rank > 3:
        raise IllegalOp("its kernel merges the batch axes")


def spectral_norm(op: pd_op.SpectralNormOp, emit: Emitter) -> None:
    if op.dim > 1 or tensor_of(op.weight).rank > 5:
        raise IllegalOp("it takes rows from one of the first two axes, of at most five")


WORKAROUNDS: dict[type[PdOp], Rewrite] = {
    **dict.fromkeys((pd_op.SvdvalsOp, pd_op.SvdvalsGradOp), svdvals),
    pd_op.EigvalshOp: eigvalsh,
    pd_op.EinsumOp: einsum,
    pd_op.LapackOp: left_out_results,
    pd_op.LstsqOp: lstsq,
    pd_op.SpectralNormOp: spectral_norm,
}
