"""Adam on the gradient of a sparse `embedding`, which Paddle holds as a list of rows.

Here every gradient is dense, so what Paddle's sparse kernel does differently is spelled with ops.
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue, Use

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.modules import ops_in
from xpir.errors import XpirError

_KEEPS_ROWS = pd_op.ScaleOp | pd_op.MultiplyOp | pd_op.ClipOp | pd_op.ClipByNormOp | pd_op.AssignOp
"""The ops that in Paddle give a sparse result for a sparse `x`."""
_AT_REST = {"grad": 0.0, "moment1": 0.0, "moment2": 1.0, "moment2_max": 1.0}
"""On these Adam's step is zero. AdamW still decays the weight, as it does in Paddle."""

Replacements = dict[SSAValue, SSAValue]


def expand_lazy_updates(module: ModuleOp) -> None:
    """Spells out each step with `lazy_mode`. On a dense gradient it has no effect, as in Paddle."""
    for op in [op for op in ops_in(module) if isinstance(op, pd_op.SingleAdamOp) and op.lazy_mode]:
        if (lookups := _lookups(op.grad)) and all(map(_is_sparse, lookups)):
            uses: dict[SSAValue, list[Use]] = {result: list(result.uses) for result in op.results}
            for old, new in expand_sparse_update(op).items():
                for use in uses[old]:
                    use.operation.operands[use.index] = new


def expand_sparse_update(op: pd_op.SingleAdamOp) -> Replacements:
    """Makes a dense step give the sparse kernel's numbers. Returns what stands for its results."""
    replacements = _update_named_rows(op) if op.lazy_mode else {}
    return replacements if op.use_global_beta_pow else replacements | _advance_powers_first(op)


def _lookups(gradient: SSAValue) -> list[pd_op.GradOp]:
    """The gradients of `embedding` that make up this one, or none if anything else adds to it."""
    op = gradient.owner
    if isinstance(op, pd_op.EmbeddingGradOp):
        return [op]
    if isinstance(op, pd_op.AddNOp):
        terms = [_lookups(term) for term in builtin.combined_values(op.inputs) or ()]
        return [lookup for term in terms for lookup in term] if all(terms) else []
    return _lookups(op.x) if isinstance(op, _KEEPS_ROWS) else []


def _is_sparse(lookup: pd_op.GradOp) -> bool:
    x, weight = lookup.operands[:2]
    readers = (use.operation for use in weight.uses)
    return any(isinstance(op, pd_op.EmbeddingOp) and op.x is x and op.sparse for op in readers)


def _update_named_rows(op: pd_op.SingleAdamOp) -> Replacements:
    """A row that an index names may have a gradient of zero, so only the indices can tell."""
    if not (lookups := _lookups(op.grad)):
        raise XpirError("xpir cannot tell which rows its gradient has; train without 'lazy_mode'")
    before, after = Ops(Emitter.before(op)), Ops(Emitter.after(op))
    named = _row_mask(before.wrap(op.param), [before.wrap(each.operands[0]) for each in lookups])
    replacements = Replacements()
    for position, field in enumerate(op.operand_fields()):
        if field.name in _AT_REST:
            old = before.wrap(op.operands[position])
            op.operands[position] = named.where(old, old.full_like(_AT_REST[field.name])).ir
            if new := getattr(op, f"{field.name}_out", None):
                replacements[new] = after.where(named, after.wrap(new), old).ir
    op.lazy_mode = False
    return replacements


def _row_mask(table: Expr, indices: list[Expr]) -> Expr:
    hits = table.ops.filled([table.size(0), 1], 0.0, "float32")
    for x in indices:
        ones = x.reshape([-1, 1]).full_like(1.0, dtype="float32")
        hits = hits.scatter(x.reshape([-1]), ones)
    return hits.expand(table.sizes()).astype("bool")


def _advance_powers_first(op: pd_op.SingleAdamOp) -> Replacements:
    """Paddle's sparse kernel on a CPU corrects the bias with the next step's powers."""
    ops, replacements = Ops(Emitter.before(op)), Replacements()
    names = [field.name for field in op.operand_fields()]
    for beta in ("beta1", "beta2"):
        position = names.index(f"{beta}_pow")
        old = ops.wrap(op.operands[position])
        new = old.scale(ops.wrap(getattr(op, beta)))
        if op.skip_update:
            new = ops.wrap(op.skip_update).reshape(old.sizes()).where(old, new)
        op.operands[position] = replacements[getattr(op, f"{beta}_pow_out")] = new.ir
    return replacements
