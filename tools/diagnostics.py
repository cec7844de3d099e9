"""`--verify-diagnostics`: the input says which errors it must give, as in MLIR's own tests.

    // expected-error @below {{the shapes do not broadcast}}

A file with no such comment must give at least one error, and FileCheck can then judge its text.
"""

import re
from collections.abc import Callable, Sequence

from xpir.errors import XpirError

_EXPECTATION = re.compile(
    rb"(?://|#)\s*expected-error\s*(?:@([+-]\d+|above|below)\s*)?\{\{(.*)\}\}"
)


def verify(parts: Sequence[bytes], name: str, process: Callable[[bytes], str]) -> list[str]:
    """Each part's output, or its error as a comment."""
    annotated = any(_EXPECTATION.search(part) for part in parts)
    texts, failures = list[str](), 0
    for part in parts:
        try:
            texts.append(process(part))
            error = None
        except XpirError as raised:
            texts.append(f"// error: {raised}\n")
            error, failures = str(raised), failures + 1
        if annotated:
            _compare(part, name, error)
    if not failures:
        raise XpirError(f"--verify-diagnostics: {name} gives no error")
    return texts


def _compare(part: bytes, name: str, error: str | None) -> None:
    expectations = list(_EXPECTATION.finditer(part))
    if error and not expectations:
        raise XpirError(f"unexpected error: {error}")
    placed = re.search(rf"{re.escape(name)}:(\d+)", error or "")
    for match in expectations:
        where, expected = (group.decode(errors="replace") for group in match.groups(b"0"))
        line = (
            part.count(b"\n", 0, match.start())
            + 1
            + ({"above": -1, "below": 1}.get(where) or int(where))
        )
        if expected not in (error or "") or (placed and int(placed[1]) != line):
            raise XpirError(
                f"{name}:{line}: expected the error '{expected}', but got: {error or 'none'}"
            )
