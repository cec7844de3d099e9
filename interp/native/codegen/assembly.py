"""One function in LLVM's assembly language.

llvmlite's own builder takes as long to make the text as LLVM does to compile it. Here a value is
only a name, and an instruction that an enclosing block has already computed is not written again.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import count


class Assembly:
    def __init__(self, signature: str) -> None:
        self._signature = signature
        self._numbers = count()
        self._declarations: dict[str, None] = {}
        self._entry: list[str] = []
        self._body: list[str] = []
        self._known: dict[str, str] = {}
        """The pure instructions that dominate the next one, and the names of their values."""
        self._in_entry: dict[str, str] = {}

    def __str__(self) -> str:
        start = f"define {self._signature} nounwind {{"
        return "\n".join([*self._declarations, start, *self._entry, *self._body, "ret void }"])

    def new_name(self) -> str:
        return f"v{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        """Writes one that has no value."""
        self._body.append(instruction)

    def read(self, instruction: str) -> str:
        """Writes one whose value depends on when it runs, and returns the name of that."""
        self._body.append(f"{(name := '%' + self.new_name())} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        if (name := self._known.get(instruction)) is None:
            name = self._known[instruction] = self.read(instruction)
        return name

    def once(self, instruction: str) -> str:
        """As `pure`, but at the start of the function."""
        if (name := self._in_entry.get(instruction)) is None:
            name = self._in_entry[instruction] = "%" + self.new_name()
            self._entry.append(f"{name} = {instruction}")
        return name

    def allocate(self, type: str) -> str:
        self._entry.append(f"{(name := '%' + self.new_name())} = alloca {type}")
        return name

    def intrinsic(self, type: str, name: str, arguments: Sequence[str]) -> str:
        """The instruction that calls it. Each argument is a type, and then a value."""
        types = (
            each[: each.index(">") + 1] if each[0] == "<" else each.split()[0] for each in arguments
        )
        self._declarations[f"declare {type} @llvm.{name}({', '.join(types)})"] = None
        return f"call {type} @llvm.{name}({', '.join(arguments)})"

    def branch(self, condition: str, then: str, otherwise: str) -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def start_block(self, label: str) -> None:
        self.do(f"{label}:")

    @contextmanager
    def nested_block(self, label: str) -> Generator[None]:
        """What follows it cannot use its values."""
        self.start_block(label)
        outer = len(self._known)
        yield
        while len(self._known) > outer:
            self._known.popitem()
