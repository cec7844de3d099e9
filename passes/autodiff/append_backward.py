from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import OpResult, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.analysis.queries import inputs, outputs
from xpir.dialects.backward import GRADIENT_SUFFIX, named_gradients
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe, suggest_name
from xpir.dialects.core.types import FLOATS, holds_floats, tensor_of
from xpir.errors import XpirError, listing, suggestion
from xpir.passes.autodiff import differentiate
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.simplify.inline import inline_programs


@dataclass(frozen=True)
class AppendBackwardPass(Pass):
    """Appends the ops that compute the gradient of the loss, or of the sum of its elements."""

    name = "append-backward"

    wrt: tuple[str, ...] = ()
    """Inputs and parameters, each of which gets a fetch. Without it, the gradients of all trainable
    parameters are left for `append-optimizer`."""
    loss: str = ""
    """The name of the output to differentiate, if it is not the first."""

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        inline_programs(module)
        loss_name, loss = self._loss(module)
        variables = self._variables(module)
        ops = list(module.ops)
        emit = Emitter.at_end(module.body.block)
        seed = emit(pd_op.FullLikeOp, loss, 1.0, dtype=tensor_of(loss).dtype)
        values = [value for reads in variables.values() for value in reads]
        found = dict(zip(values, differentiate(emit, ops, {loss: seed}, values), strict=True))
        gradients: dict[str, SSAValue] = {}
        for name, reads in variables.items():
            if terms := [term for value in reads if (term := found[value])]:
                gradients[name] = terms[0] if len(terms) == 1 else emit(pd_op.AddNOp, terms)
            elif self.wrt:
                gradients[name] = emit(pd_op.FullLikeOp, reads[0], 0.0)
        for name, gradient in gradients.items():
            suggest_name(gradient, f"{name}_grad")
        if self.wrt:
            self._fetch(module, emit, gradients)
        elif gradients:
            self._leave(module, emit, {loss_name: seed} | gradients)
        else:
            raise XpirError(
                f"{self.name}: the loss '{loss_name}' depends on no trainable parameter; "
                "name inputs or parameters with wrt=..."
            )

    def _loss(self, module: ModuleOp) -> tuple[str, SSAValue]:
        if not (fetched := outputs(module)):
            raise XpirError(f"{self.name}: the program has no output; fetch its loss")
        matching = [pair for pair in fetched if self.loss in ("", pair[0])]
        if not matching:
            names = listing(f"'{name}'" for name, _ in fetched)
            raise XpirError(f"{self.name}: there is no output '{self.loss}'; there are {names}")
        name, loss = matching[0]
        assert isinstance(loss, OpResult)
        if tensor_of(loss).dtype not in FLOATS:
            raise XpirError(
                f"{self.name}: the loss must be a float, but '{name}' from {describe(loss.op)} "
                f"is a {loss.type}; fetch the loss first, or name it with loss=..."
            )
        return name, loss

    def _variables(self, module: ModuleOp) -> dict[str, list[SSAValue]]:
        """What to differentiate by. A parameter may be read more than once."""
        reads: dict[str, list[SSAValue]] = defaultdict(list)
        stored = [op for op in module.walk() if isinstance(op, builtin.ParameterOp)]
        for op in stored:
            if self.wrt or (op.trainable and holds_floats(op.out)):
                if op.parent_op() is not module:  # a gradient must be able to leave the region
                    op.detach()
                    module.body.block.insert_op_before(op, next(iter(module.ops)))
                if self.wrt or STOP_GRADIENT not in op.attributes:
                    reads[op.parameter_name].append(op.out)
        if not self.wrt:
            return reads
        for name, op in inputs(module).items():
            reads[name] = [op.out]
        for name in self.wrt:
            if name not in reads:
                raise XpirError(
                    f"{self.name}: there is no input or parameter '{name}'{suggestion(name, reads)}"
                )
            if not holds_floats(value := reads[name][0]):
                raise XpirError(f"{self.name}: '{name}' is a {value.type}, which has no gradient")
        return {name: reads[name] for name in self.wrt}

    def _fetch(self, module: ModuleOp, emit: Emitter, gradients: dict[str, SSAValue]) -> None:
        fetches = [op for op in module.ops if isinstance(op, pd_op.FetchOp)]
        if not fetches:  # its named values were the outputs, and stay so
            for col, (name, value) in enumerate(outputs(module)):
                fetches.append(emit.op(pd_op.FetchOp, value, output_name=name, col=col))
        taken = {op.output_name for op in fetches}
        for col, name in enumerate(self.wrt, 1 + max(op.col for op in fetches)):
            output_name = name + GRADIENT_SUFFIX
            while output_name in taken:
                output_name += GRADIENT_SUFFIX
            taken.add(output_name)
            emit(pd_op.FetchOp, gradients[name], output_name=output_name, col=col)

    def _leave(self, module: ModuleOp, emit: Emitter, gradients: dict[str, SSAValue]) -> None:
        if not any(isinstance(op, pd_op.FetchOp) for op in module.ops):
            self._fetch(module, emit, {})
        for stale in named_gradients(module).values():
            Rewriter.erase_op(stale)
        for name, gradient in gradients.items():
            emit.op(builtin.ShadowOutputOp, gradient, output_name=name + GRADIENT_SUFFIX)
