from dataclasses import dataclass
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import parameter_ops
from xpir.dialects.backward import named_gradients
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import Location
from xpir.dialects.core.types import LOW_FLOATS, Tensor, tensor_of, widened
from xpir.errors import XpirError, listing
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.training.state import State

_BETA1, _BETA2 = 0.9, 0.999

_DEFAULTS: dict[str, dict[str, float]] = {
    "sgd": {"weight_decay": 0},
    "momentum": {"weight_decay": 0, "momentum": 0.9},
    "adam": {"weight_decay": 0, "epsilon": 1e-8},
    "adamw": {"weight_decay": 0.01, "epsilon": 1e-8},
    "adadelta": {"weight_decay": 0, "epsilon": 1e-6, "rho": 0.95},
}
"""The options that each kind takes."""


@dataclass(frozen=True)
class AppendOptimizerPass(Pass):
    """Updates the trainable parameters by the gradients that append-backward left."""

    name = "append-optimizer"

    kind: Literal["sgd", "momentum", "adam", "adamw", "adadelta"] = "sgd"
    lr: float = 0.001
    momentum: float | None = None
    epsilon: float | None = None
    weight_decay: float | None = None
    rho: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, value in vars(self).items():
            if option == "kind" or value is None:
                continue
            if option not in (takes := ["lr", *_DEFAULTS[self.kind]]):
                raise XpirError(
                    f"{self.name}: {self.kind} has no '{option}'; it takes {listing(takes)}"
                )
            if not 0 <= value <= (1 if option == "rho" else 3e38):
                rule = "lie between 0 and 1" if option == "rho" else "be finite, and 0 or more"
                raise XpirError(f"{self.name}: option '{option}' must {rule}, not {value}")

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        if any(isinstance(op, pd_op.OptimizerOp) for op in module.walk()):
            raise XpirError(f"{self.name}: the program has an optimizer already")
        if any(isinstance(op, pd_op.CheckFiniteAndUnscaleOp) for op in module.ops):
            raise XpirError(f"{self.name}: the program scales its loss; put this pass before amp")
        weights = {op.parameter_name: op for op in parameter_ops(module)}
        gradients = named_gradients(module)
        if not (trained := [name for name in gradients if name in weights]):
            raise XpirError(
                f"{self.name}: the program has no gradients of trainable parameters; "
                "put append-backward, without 'wrt', before it"
            )
        state = State(module, parameters)
        rate = state.add("learning_rate", Tensor((), "float32"), self.lr).out
        emit = Emitter.at_end(module.body.block, Location(scope="/optimizer/").location())
        updates = [
            self._update(emit, state, weights[name], gradients[name].value, rate)
            for name in trained
        ]
        for update in updates:
            for old, new in update.overwrites():
                assert isinstance(old.owner, builtin.ParameterOp)
                state.store(old.owner, new)
        for shadow in gradients.values():
            Rewriter.erase_op(shadow)

    def _update(
        self,
        emit: Emitter,
        state: State,
        weight: builtin.ParameterOp,
        grad: SSAValue,
        rate: SSAValue,
    ) -> pd_op.OptimizerOp:
        type = tensor_of(weight.out)
        wide = type.with_dtype(widened(type.dtype))
        options = _DEFAULTS[self.kind] | {k: v for k, v in vars(self).items() if v is not None}
        master = state.add_master(weight, type).out if type.dtype in LOW_FLOATS else None

        def accumulator(stem: str, initial: float = 0, type: Tensor = wide) -> SSAValue:
            return state.add(f"{weight.parameter_name}_{stem}", type, initial).out

        if (decay := options["weight_decay"]) and self.kind not in ("momentum", "adamw"):
            penalty = emit(pd_op.ScaleOp, master or weight.out, decay)
            grad = emit(pd_op.AddOp, emit.cast(grad, wide.dtype), penalty)
        common: dict[str, Any] = {
            "param": weight.out,
            "grad": grad,
            "learning_rate": emit.cast(rate, wide.dtype),
            "master_param": master,
            "multi_precision": master is not None,
        }
        match self.kind:
            case "sgd":
                return emit.op(pd_op.SgdOp, **common)
            case "momentum":
                return emit.op(
                    pd_op.MomentumOp,
                    velocity=accumulator("velocity"),
                    mu=options["momentum"],
                    regularization_method="l2_decay" if decay else "",
                    regularization_coeff=decay,
                    **common,
                )
            case "adadelta":
                return emit.op(
                    pd_op.AdadeltaOp,
                    avg_squared_grad=accumulator("_avg_squared_grad"),
                    avg_squared_update=accumulator("_avg_squared_update"),
                    rho=options["rho"],
                    epsilon=options["epsilon"],
                    **common,
                )
            case "adam" | "adamw":
                decays = self.kind == "adamw"
                return emit.op(
                    pd_op.AdamwOp if decays else pd_op.AdamOp,
                    moment1=accumulator("moment1"),
                    moment2=accumulator("moment2"),
                    beta1_pow=accumulator("beta1_pow_acc", _BETA1, wide.with_shape([1])),
                    beta2_pow=accumulator("beta2_pow_acc", _BETA2, wide.with_shape([1])),
                    beta1=emit.scalar(_BETA1, "float32"),
                    beta2=emit.scalar(_BETA2, "float32"),
                    epsilon=emit.scalar(options["epsilon"], "float32"),
                    **({"coeff": decay, "with_decay": True} if decays else {}),
                    **common,
                )
