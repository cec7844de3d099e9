"""What JSON for one release of Paddle 3 can express."""

import re
from collections.abc import Iterator
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.alike import OncePerCase
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, tensors_in, view_of
from xpir.dialects.pd_op.gradients.base import forward_class
from xpir.errors import XpirError
from xpir.formats.pir_encoding import LATEST_VERSION
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle import onednn
from xpir.lowering.paddle.gpu_only import reject_gpu_only
from xpir.lowering.paddle.in_place import protect_values
from xpir.lowering.paddle.indices import NEGATIVE_INDICES
from xpir.lowering.paddle.target import PaddleTarget, rewrites_for
from xpir.lowering.pir import inference, opaque
from xpir.lowering.pir.ragged_arrays import pad_ragged_arrays
from xpir.lowering.pir.spelling import spell
from xpir.lowering.pir.workarounds import EVERY_RELEASE, RESIZING
from xpir.passes.core.base import Parameters
from xpir.passes.decompose.rewriting import Rewrite
from xpir.passes.quantize.zero_points import shift_around_quantizers

RELEASES = {1: "3.0", 2: "3.1", 3: "3.2", 4: "3.3"}
"""The release of Paddle that began to write each version of the JSON."""


class JsonTarget(PaddleTarget):
    suffix = ".json"
    opaque_format = "json"

    def __init__(self, release: str | None = None) -> None:
        self.version = _version_for(release)
        self.before_3_3 = self.version < 4
        self.title = f"JSON for Paddle {RELEASES[self.version]}"
        self.advice = "choose a later Paddle, or another format"
        if self.version == LATEST_VERSION:
            self.advice = "save as .pdmodel or .mlir"
        self._runs_on_cpu = True
        self.spell = OncePerCase(partial(spell, version=self.version))

    def prepare(self, module: ModuleOp, parameters: Parameters) -> None:
        """Paddle has few low-precision kernels for a CPU, so such a program is for a GPU."""
        types = {id(value.type): value.type for op in ops_in(module) for value in op.results}
        tensors = (tensor for type in types.values() for tensor in tensors_in(view_of(type)))
        self._runs_on_cpu = all(tensor.dtype not in LOW_FLOATS for tensor in tensors)
        shift_around_quantizers(module)
        pad_ragged_arrays(module)

    def workarounds(self, op: Operation) -> Iterator[Rewrite]:
        if issubclass(forward_class(op), pd_op.InterpolateOp):
            yield from RESIZING
        yield from super().workarounds(op)
        yield from rewrites_for(op, EVERY_RELEASE)
        if self.before_3_3 and isinstance(op, pd_op.GradOp):
            yield from rewrites_for(op, NEGATIVE_INDICES)
        if self._runs_on_cpu:
            yield from onednn.workarounds(op, self.before_3_3)

    def check(self, op: Operation) -> None:
        if isinstance(op, pd_op.OpaqueOp):
            opaque.encode(op, self.version, [0] * len(op.operands))
        elif isinstance(op, builtin.ParameterOp):  # always legal, and no two are alike
            pass
        elif isinstance(op, PdOp):
            reject_gpu_only(op)
            self.spell(op)
        else:
            raise IllegalOp("it has no such op")

    def finish(self, module: ModuleOp, parameters: Parameters) -> None:
        if self.version == 1:
            inference.ensure_a_weight(module, parameters)
        if self._runs_on_cpu:
            inference.keep_reshapes_from_fusing(module)
        inference.order_outputs(module)
        inference.separate_outputs(module)
        protect_values(module, regions_share=True)


def _version_for(release: str | None) -> int:
    """The version of the JSON that a release such as "3.0" or "3.0.0" reads."""
    if release is None:
        return LATEST_VERSION
    for version, name in RELEASES.items():
        if re.fullmatch(rf"{re.escape(name)}(\.\d+)?", str(release)):
            return version
    raise XpirError(
        f"xpir writes JSON for Paddle {', '.join(RELEASES.values())}, not '{release}'; "
        "for Paddle 2, save as .pdmodel"
    )
