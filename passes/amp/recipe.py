"""A choice of precision as a small JSON file: every op runs low, except those that it lists."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects.core.types import LOW_FLOATS, DType
from xpir.errors import XpirError, listing, suggestion
from xpir.passes.amp.auto_cast import overflowing_ops
from xpir.passes.amp.low_set import can_run_low, run_low
from xpir.passes.amp.op_matching import counterparts, outline
from xpir.passes.amp.overflow import ConstantRanges
from xpir.passes.amp.to_float32 import ToFloat32Pass, low_dtypes
from xpir.passes.core.base import Parameters
from xpir.passes.core.value_names import computing_ops, kind_of, op_names

VERSION = 2
"""Version 1 had no `ops`, and reads as a recipe without them."""
_VERSION_KEY = "xpir_recipe"


@dataclass(frozen=True)
class Recipe:
    dtype: DType
    float32: Mapping[str, str]
    """The ops that stay in float32, by name, each with a reason that is only for people."""
    program: str | None = None
    """The `fingerprint` of the program that it is for. `None` fits any."""
    ops: Mapping[str, str] = field(default_factory=dict[str, str])
    """That program's `outline`, by which its ops are found in another format."""

    @staticmethod
    def of(module: ModuleOp, dtype: DType, float32: Mapping[str, str]) -> Recipe:
        return Recipe(dtype, float32, fingerprint(module), outline(module))

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Recipe:
        stated = read_json(path)
        if not isinstance(stated, dict) or _VERSION_KEY not in stated:
            raise XpirError(f"{path} is not a recipe; write one with xpir-tune --recipe")
        if (version := stated.pop(_VERSION_KEY)) not in (1, VERSION):
            raise XpirError(
                f"{path}: '{_VERSION_KEY}' is {json.dumps(version)}, not {VERSION}; "
                "correct it, or upgrade xpir"
            )
        keys = ("dtype", "float32", "ops", "program")
        for key in sorted(stated.keys() - set(keys)):
            raise XpirError(f"{path}: a recipe has no '{key}'{suggestion(key, keys)}")
        if stated.get("dtype") not in sorted(LOW_FLOATS):
            raise XpirError(f"{path}: 'dtype' must be float16 or bfloat16")
        if not isinstance(stated.get("float32"), dict):
            raise XpirError(f"""{path}: 'float32' must be like {{"matmul#2": "the reason"}}""")
        ops = stated.get("ops", {})
        if not isinstance(ops, dict) or not all(isinstance(label, str) for label in ops.values()):
            raise XpirError(f"{path}: 'ops' is not as xpir-tune wrote it; restore or remove it")
        return Recipe(**stated)

    def __str__(self) -> str:
        """The text of its file."""
        head = {_VERSION_KEY: VERSION, "program": self.program, "dtype": self.dtype}
        body = {"float32": dict(self.float32), "ops": dict(self.ops)}
        return json.dumps(head | body, indent=2) + "\n"

    def apply(self, module: ModuleOp, parameters: Parameters) -> None:
        if low_dtypes(module):
            ToFloat32Pass().run(module, parameters)
        names = op_names(module)
        kept = self._float32_ops(module, names)
        # The weights may have changed since the recipe was made.
        kept |= overflowing_ops(module, ConstantRanges(parameters), self.dtype)
        low: set[Operation] = {op for op in names if op not in kept and can_run_low(op, self.dtype)}
        run_low(module, parameters, self.dtype, low)

    def _float32_ops(self, module: ModuleOp, names: Mapping[Operation, str]) -> set[Operation]:
        has_its_kinds = self.program in (None, fingerprint(module))
        known = set(names.values())
        is_converted = self.ops and (not has_its_kinds or self.ops.keys() - known)
        if is_converted and (found := counterparts(self.ops, module)):
            self._check_names(known | self.ops.keys())
            return self._carried_over(found, names)
        if not has_its_kinds:
            raise XpirError(
                "the recipe was made for a program with other ops; apply it before other passes, "
                "tune this program, or remove the recipe's 'program' line if its names still fit"
            )
        self._check_names(known)
        return {op for op, name in names.items() if name in self.float32}

    def _carried_over(
        self, found: Mapping[Operation, Sequence[str]], names: Mapping[Operation, str]
    ) -> set[Operation]:
        """An op that a writer added keeps the type of what it reads, so that it rounds nothing."""
        kept: set[Operation] = set()
        added_by_hand = self.float32.keys() - self.ops.keys()
        for op, before in found.items():
            sources = [value.owner for value in op.operands[:1]]
            follows = not before and all(each in kept or each not in found for each in sources)
            if follows or names[op] in added_by_hand or not self.float32.keys().isdisjoint(before):
                kept.add(op)
        return kept

    def _check_names(self, known: Collection[str]) -> None:
        if unknown := sorted(name for name in self.float32 if name not in known):
            raise XpirError(
                f"the recipe names {listing(unknown, 3)}, which the program does not have"
                f"{suggestion(unknown[0], known)}; xpir-run --list-values shows the names"
            )


def read_json(path: str | os.PathLike[str]) -> Any:
    """What the file of a recipe holds, be it for 16 bits or for 8."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise XpirError(f"cannot read the recipe {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise XpirError(f"the recipe {path} is not valid JSON: {error}") from None


def fingerprint(module: ModuleOp) -> str:
    """A digest of the kinds of op, in order, as numbered names depend on them."""
    kinds = " ".join(kind_of(op) for _, op in computing_ops(module))
    return hashlib.sha256(kinds.encode()).hexdigest()[:16]


def replay(path: str | os.PathLike[str], module: ModuleOp, parameters: Parameters) -> None:
    """Rewrites the program in place, as the recipe in a file says."""
    Recipe.read(path).apply(module, parameters)
