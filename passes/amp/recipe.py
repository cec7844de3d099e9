"""A choice of precision as a small JSON file: every op runs low, except those that it lists."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects.core.types import LOW_FLOATS, DType
from xpir.errors import XpirError, listing, suggestion
from xpir.passes.amp.auto_cast import overflowing_ops
from xpir.passes.amp.low_set import can_run_low, run_low
from xpir.passes.amp.overflow import ConstantRanges
from xpir.passes.amp.to_float32 import ToFloat32Pass, low_dtypes
from xpir.passes.core.base import Parameters
from xpir.passes.core.value_names import computing_ops, kind_of, op_names

VERSION = 1
_VERSION_KEY = "xpir_recipe"


@dataclass(frozen=True)
class Recipe:
    dtype: DType
    float32: Mapping[str, str]
    """The ops that stay in float32, by name, each with a reason that is only for people."""
    program: str | None = None
    """The `fingerprint` of the program that it is for. `None` fits any."""

    @staticmethod
    def of(module: ModuleOp, dtype: DType, float32: Mapping[str, str]) -> Recipe:
        return Recipe(dtype, float32, fingerprint(module))

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Recipe:
        try:
            stated = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise XpirError(f"cannot read the recipe {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise XpirError(f"the recipe {path} is not valid JSON: {error}") from None
        if not isinstance(stated, dict) or _VERSION_KEY not in stated:
            raise XpirError(f"{path} is not a recipe; write one with xpir-tune --recipe")
        if (version := stated.pop(_VERSION_KEY)) != VERSION:
            raise XpirError(
                f"{path}: '{_VERSION_KEY}' is {json.dumps(version)}, not {VERSION}; "
                "correct it, or upgrade xpir"
            )
        keys = ("dtype", "float32", "program")
        for key in sorted(stated.keys() - set(keys)):
            raise XpirError(f"{path}: a recipe has no '{key}'{suggestion(key, keys)}")
        if stated.get("dtype") not in sorted(LOW_FLOATS):
            raise XpirError(f"{path}: 'dtype' must be float16 or bfloat16")
        if not isinstance(stated.get("float32"), dict):
            raise XpirError(f"""{path}: 'float32' must be like {{"matmul#2": "the reason"}}""")
        return Recipe(**stated)

    def __str__(self) -> str:
        """The text of its file."""
        head = {_VERSION_KEY: VERSION, "program": self.program, "dtype": self.dtype}
        return json.dumps(head | {"float32": dict(self.float32)}, indent=2) + "\n"

    def apply(self, module: ModuleOp, parameters: Parameters) -> None:
        if low_dtypes(module):
            ToFloat32Pass().run(module, parameters)
        if self.program not in (None, fingerprint(module)):
            raise XpirError(
                "the recipe was made for a program with other ops; apply it before other passes, "
                "tune this program, or remove the recipe's 'program' line if its names still fit"
            )
        names = op_names(module)
        if unknown := sorted(self.float32.keys() - set(names.values())):
            hint = suggestion(unknown[0], names.values())
            raise XpirError(
                f"the recipe names {listing(unknown, 3)}, which the program does not have{hint}; "
                "xpir-run --list-values shows the names"
            )
        # The weights may have changed since the recipe was made.
        wide = overflowing_ops(module, ConstantRanges(parameters), self.dtype)
        chosen = (op for op, name in names.items() if name not in self.float32 and op not in wide)
        run_low(module, parameters, self.dtype, {o for o in chosen if can_run_low(o, self.dtype)})


def fingerprint(module: ModuleOp) -> str:
    """A digest of the kinds of op, in order, as numbered names depend on them."""
    kinds = " ".join(kind_of(op) for _, op in computing_ops(module))
    return hashlib.sha256(kinds.encode()).hexdigest()[:16]


def replay(path: str | os.PathLike[str], module: ModuleOp, parameters: Parameters) -> None:
    """Rewrites the program in place, as the recipe in a file says."""
    Recipe.read(path).apply(module, parameters)
