"""Fixes or frees the sizes of a program's inputs."""

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import inputs, is_lowered
from xpir.dialects.core.types import InvalidOp
from xpir.errors import XpirError, listing, suggestion
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.simplify.infer_types import infer_types

_ENTRY = re.compile(r"(.+)=((?:\d{1,18}|\?|-1)(?:x(?:\d{1,18}|\?|-1))*)?", re.ASCII)


@dataclass(frozen=True)
class SetInputShapesPass(Pass):
    """Gives inputs new shapes, such as x=1x3x?x320, and infers all types again."""

    name = "set-input-shapes"

    shapes: tuple[str, ...]

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        if is_lowered(module):
            raise XpirError(f"{self.name}: put it before lower-to-kernel")
        only_fixes = True
        for op, shape in self._read(inputs(module)).items():
            only_fixes &= all(old in (new, -1) for old, new in zip(op.shape, shape, strict=True))
            op.shape = shape
            op.attributes.pop(pd_op.DECLARED_SHAPE, None)
        try:
            # Without the weights, so that no branch is chosen by their present values.
            infer_types(module, {}, trust_stated=only_fixes)
        except InvalidOp as error:
            raise XpirError(
                f"{self.name}: the program does not take these sizes: {error}"
            ) from None

    def _read(self, known: dict[str, pd_op.DataOp]) -> dict[pd_op.DataOp, tuple[int, ...]]:
        entries = [entry for text in self.shapes for entry in re.findall(r"[^\s,]+", text)]
        shapes: dict[pd_op.DataOp, tuple[int, ...]] = {}
        for entry in entries or [""]:
            if not (match := _ENTRY.fullmatch(entry)):
                raise XpirError(f"{self.name}: write a shape like \"x=1x3x?x320\", not '{entry}'")
            name, text = match.groups("")
            if (op := known.get(name)) is None:
                raise XpirError(
                    f"{self.name}: there is no input '{name}'{suggestion(name, known)}; "
                    f"the inputs are {listing(list(known)) or 'none'}"
                )
            if op in shapes:
                raise XpirError(f"{self.name}: '{name}' is given twice")
            shapes[op] = tuple(-1 if n == "?" else int(n) for n in text.split("x") if n)
            if len(shapes[op]) != len(op.shape):
                raise XpirError(
                    f"{self.name}: '{name}' is {op.out.type}, so give it {len(op.shape)} sizes"
                )
        return shapes
