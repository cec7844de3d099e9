"""Does work once for all the ops that are alike, since programs repeat few cases."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from xdsl.ir import Operation

OpT = TypeVar("OpT", bound=Operation)
T = TypeVar("T")


class OncePerCase(Generic[OpT, T]):
    """Remembers a function that reads only an op's class, properties and types.

    Attributes and types are told apart by identity: equal ones are mostly shared, and hashing
    them would cost as much as the function.
    """

    def __init__(self, function: Callable[[OpT], T]) -> None:
        self._function = function
        self._known: dict[Hashable, tuple[T, object]] = {}
        """An entry keeps its attributes alive, so that no others take their `id`."""

    def __call__(self, op: OpT) -> T:
        attributes = [*op.properties.values()]
        for value in op._operands + op.results:
            attributes.append(value._type)
        case = (type(op), len(op.results), *op.properties, *map(id, attributes))
        if (known := self._known.get(case)) is None:
            known = self._known[case] = self._function(op), attributes
        return known[0]
