import warnings
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Use

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import parameter_ops, updates
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import tensor_of
from xpir.errors import XpirError, XpirWarning, listing
from xpir.interp.rounding import from_storage, overflows, rounded
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns


@dataclass
class WidenOnLoad(Pattern[builtin.ParameterOp]):
    names: set[str]
    dtype: str

    def rewrite(self, op: builtin.ParameterOp, emit: Rewriter) -> pd_op.CastOp | None:
        if op.parameter_name not in self.names:
            return None
        low = tensor_of(op.out).with_dtype(self.dtype)
        stored = emit(builtin.ParameterOp, result_types=[low], **op.attribute_values())
        stored.name_hint = op.out.name_hint
        return pd_op.CastOp(stored, dtype="float32")


def _is_setting(use: Use) -> bool:
    user = use.operation
    return isinstance(user, PdOp) and user.operand_fields()[use.index].stands_for_attribute


@dataclass(frozen=True)
class CompressWeightsPass(Pass):
    """Stores weights in a 16-bit type and still computes in float32.

    Weights that the program updates, that stand for attributes, or that would overflow stay as
    they are; the last are named in a warning.
    """

    name = "compress-weights"

    dtype: Literal["float16", "bfloat16"] = "float16"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        ops = [op for op in parameter_ops(module) if tensor_of(op.out).dtype == "float32"]
        names = {op.parameter_name for op in ops}
        names -= {op.parameter_name for op in ops if any(map(_is_setting, op.out.uses))}
        names -= updates(module).keys()
        if missing := sorted(names - parameters.keys()):
            raise XpirError(
                f"{self.name} needs the weights, and there are none for {listing(missing, 3)}; "
                "load the program from beside its weights file"
            )
        overflowing: list[str] = []
        for name in sorted(names):
            low = rounded(parameters[name], self.dtype)
            if overflows(parameters[name], low):
                overflowing.append(name)
            else:
                parameters[name] = from_storage(low, self.dtype)
        if overflowing:
            message = f"these weights would overflow {self.dtype}, and stay float32"
            warnings.warn(f"{message}: {', '.join(overflowing)}", XpirWarning, stacklevel=2)
        apply_patterns(module, WidenOnLoad(names - set(overflowing), self.dtype), once=True)
