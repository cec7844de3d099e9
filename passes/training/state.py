"""Adds tensors that last from one run to the next."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import parameter_types
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.types import Array, Tensor, is_static, numpy_dtype
from xpir.errors import XpirError
from xpir.passes.core.base import Parameters


class State:
    """Names them as Paddle does, `stem_0`, and gives them arrays unless the program has none."""

    def __init__(self, module: ModuleOp, parameters: Parameters) -> None:
        self._block = module.body.block
        self._taken = set(parameter_types(module))
        self._parameters = parameters if parameters or not self._taken else None

    def add(self, stem: str, type: Tensor, initial: float | Array) -> builtin.ParameterOp:
        if not is_static(*type.shape):
            raise XpirError(f"'{stem}' would be a {type}; give the parameter a static shape")
        number = 0
        while (name := f"{stem}_{number}") in self._taken:
            number += 1
        self._taken.add(name)
        if self._parameters is not None:
            self._parameters[name] = np.full(type.shape, initial, numpy_dtype(type.dtype))
        op = Emitter.at_start(self._block).op(
            builtin.ParameterOp, parameter_name=name, trainable=False, result_types=[type]
        )
        suggest_name(op.out, name)
        return op

    def add_master(self, weight: builtin.ParameterOp, type: Tensor) -> builtin.ParameterOp:
        """A float32 copy of a weight, for the optimizer to update."""
        name = weight.parameter_name
        if self._parameters is not None and name not in self._parameters:
            raise XpirError(f"there are no weights for '{name}'; put them in Program.parameters")
        initial = 0 if self._parameters is None else self._parameters[name]
        return self.add(f"{name}_fp32_master", type.with_dtype("float32"), initial)

    def store(self, state: builtin.ParameterOp, value: SSAValue) -> None:
        emit = Emitter.at_end(self._block)
        emit.op(builtin.SetParameterOp, value, parameter_name=state.parameter_name)
