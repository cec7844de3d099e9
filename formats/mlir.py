"""MLIR text, and the manifest by which it names its weights."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError, VerifyException

from xpir.dialects import load_dialects
from xpir.dialects.analysis.verifier import InvalidProgram, verify
from xpir.dialects.core.attributes import I64, STR, STRS
from xpir.dialects.core.limits import check_op_count
from xpir.dialects.core.modules import clone
from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.formats import weights

FORMAT_VERSION = 1
_FORMAT, _WEIGHTS = "xpir.format", "xpir.weights"


@dataclass(frozen=True)
class Manifest:
    """The tensors in a weights file. The digest finds the file, so it may be renamed or moved."""

    names: tuple[str, ...]
    digest: str

    @staticmethod
    def of(module: ModuleOp) -> Manifest | None:
        if (entry := module.attributes.get(_WEIGHTS)) is None:
            return None
        fields = entry.data if isinstance(entry, DictionaryAttr) else {}
        names, digest = fields.get("names"), fields.get("digest")
        if names is None or digest is None or not STRS.holds(names) or not STR.holds(digest):
            raise XpirError(f"'{_WEIGHTS}' must hold 'names' and 'digest'; undo the edit to it")
        return Manifest(STRS.read(names), STR.read(digest))

    @staticmethod
    def for_weights(names: Iterable[str], tensors_digest: str) -> Manifest:
        """The digest covers the names too, so that editing them cannot swap two tensors."""
        names = tuple(names)
        digest = hashlib.sha256("\n".join([tensors_digest, *names]).encode()).hexdigest()
        return Manifest(names, f"{tensors_digest}:{digest[:16]}")

    def describes(self, arrays: Sequence[Array]) -> bool:
        return self == Manifest.for_weights(self.names, weights.digest(arrays))

    def attach(self, module: ModuleOp) -> None:
        module.attributes[_WEIGHTS] = DictionaryAttr(
            {"digest": STR.encode(self.digest), "names": STRS.encode(self.names)}
        )

    @staticmethod
    def detach(module: ModuleOp) -> None:
        module.attributes.pop(_WEIGHTS, None)


def parse(
    text: str, name: str, *, check: bool = True, allow_unregistered: bool = False
) -> ModuleOp:
    from xpir.formats.mlir_parser import TextParser  # xDSL's parser is slow to import

    check_op_count(
        sum(text.count(d) - text.count(f"!{d}") for d in ("pd_op.", "pd_builtin.")), name
    )
    context = Context(allow_unregistered)
    load_dialects(context)
    lines: dict[Operation, int] = {}
    try:
        parser = TextParser(context, text, name, check)
        lines = parser.lines
        module = parser.parse_module()
        _take_version(module, name)
        if check:
            verify(module)
    except InvalidProgram as error:
        place = f"{name}:{lines.get(error.op, 1)}"
        raise XpirError(f"{place}: {str(error).replace(f' (at {place})', '')}") from None
    except ParseError as error:
        _, line, column = error.span.get_location()
        raise XpirError(f"{name}:{line}:{column}: {error.msg}") from None
    except RecursionError:
        raise XpirError(f"{name} is nested too deeply") from None
    except (VerifyException, ValueError, OverflowError) as error:
        raise XpirError(f"{name}: {error}") from None
    return module


def _take_version(module: ModuleOp, name: str) -> None:
    version = module.attributes.pop(_FORMAT, None)
    if version is not None and not I64.holds(version):
        raise XpirError(f"{name}: '{_FORMAT}' must be an integer, not {version}")
    if version is not None and I64.read(version) > FORMAT_VERSION:
        raise XpirError(f"{name} has format {version}, which is newer than this xpir; upgrade it")


def to_text(module: ModuleOp, *, generic: bool = False, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"


def to_stored_text(module: ModuleOp, manifest: Manifest | None, *, generic: bool = False) -> str:
    """The text of a saved program: with its format version, its manifest and its locations."""
    stored = clone(module)
    stored.attributes = {_FORMAT: I64.encode(FORMAT_VERSION)} | stored.attributes
    if manifest:
        manifest.attach(stored)
    return to_text(stored, generic=generic, locations=True)
