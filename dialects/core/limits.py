"""How large a program may be. A file past these is damaged or hostile, and is refused early."""

from xpir.errors import XpirError

MAX_FILE_BYTES = 2**31
"""Of a program, without its weights. It is also protobuf's limit."""
MAX_OPS = 500_000
MAX_NESTING = 60
"""Branches and loops inside each other. xDSL overflows Python's stack at about 100."""
MAX_RANK = 32
MAX_ELEMENTS = 2**35
MAX_VECTOR = 2**16
"""The tensors that one op may cut its operand into."""
MAX_LITERAL = 2**20
"""What the shorthands of MLIR text may expand to. xpir writes none of them."""


def past(limit: int, what: str) -> str:
    """The end of a message: "it has ..."."""
    return f"more than {limit:,} {what}, which is xpir's limit (see docs/limits.md)"


def check_op_count(count: int, name: str) -> None:
    if count > MAX_OPS:
        raise XpirError(f"{name} has {past(MAX_OPS, 'ops')}")
