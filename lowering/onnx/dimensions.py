"""Names the dynamic sizes of a program's inputs and outputs."""

from collections.abc import Hashable
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.analysis.queries import inputs, outputs
from xpir.dialects.analysis.sizes import SymbolicSizes
from xpir.dialects.core.types import Tensor, type_of

Dimensions: TypeAlias = list[int | str]


def name_dimensions(module: ModuleOp) -> list[Dimensions]:
    """The shape of each input, then of each output. Sizes that are always equal share a name."""
    sizes = SymbolicSizes.of(module, nonempty_inputs=True)
    names: dict[Hashable, str] = {}

    def named(size: Hashable, wish: str) -> int | str:
        if isinstance(size, int):
            return size
        is_taken = wish in names.values()  # two outputs may have one name
        return names.setdefault(size, f"{wish}.{len(names)}" if is_taken else wish)

    given = [(name, op.out) for name, op in inputs(module).items()]
    return [
        [named(size, f"{name}.dim{axis}") for axis, size in enumerate(sizes.shape(value))]
        if isinstance(type_of(value), Tensor)
        else []
        for name, value in (*given, *outputs(module))
    ]
