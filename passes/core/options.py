"""Converts a pass option, as written in a pipeline or in Python, to the type of its field."""

from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from xpir.errors import listing


def convert(given: Any, type: Any) -> Any:
    """Raises `ValueError` with the end of a sentence about the option."""
    items = list(given) if isinstance(given, tuple | list | set | frozenset) else [given]
    origin, arguments = get_origin(type), get_args(type)
    if origin in (Union, UnionType):
        choices = [argument for argument in arguments if argument is not NoneType]
        if given is None or len(choices) > 1:
            return given
        return convert(given, choices[0])
    if origin is tuple:
        return tuple(convert(item, arguments[0]) for item in items)
    if origin is not Literal and type not in _READERS:
        return given
    if not items and type is bool:
        return True  # a bare flag
    if len(items) != 1:
        raise ValueError(f"takes one value, not {len(items)}")
    try:
        return arguments[arguments.index(items[0])] if arguments else _READERS[type](items[0])
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"must be {describe(type)}, not '{items[0]}'") from None


def describe(type: Any) -> str:
    origin, arguments = get_origin(type), get_args(type)
    if origin is Literal:
        return f"one of {listing(arguments)}"
    if origin is tuple:
        return "a list such as a,b"
    if origin in (Union, UnionType):
        return " or ".join(describe(argument) for argument in arguments if argument is not NoneType)
    return {bool: "true or false", int: "an integer", float: "a number"}.get(type, "text")


_READERS: dict[Any, Any] = {
    bool: lambda value: {"true": True, "false": False}[str(value).lower()],
    int: lambda value: int(str(value)),
    float: float,
    str: str,
}
