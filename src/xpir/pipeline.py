"""Reads a pipeline: `auto-cast{level=O1 block=softmax,mean},cse`."""

import re
from collections.abc import Iterable
from typing import TypeAlias, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

from xpir.errors import XpirError, listing, suggestion
from xpir.lowering import targets, to_kernel  # noqa: F401  (importing them registers passes)
from xpir.passes.core import options
from xpir.passes.core.base import Pass, all_passes, pass_named
from xpir.plugins import load_installed

Pipeline: TypeAlias = str | ModulePass | Iterable["Pipeline"]

_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s,{}="']+)"""
_PASS = re.compile(r"""\s*([\w.-]+)\s*(?:\{((?:"[^"]*"|'[^']*'|[^{}"'])*)\})?\s*(?:,|$)""")
_OPTION = re.compile(rf"\s*([\w-]+)(?:=({_VALUE}(?:,\s*{_VALUE}(?![^\s,]*=))*)?)?(?:[\s,]+|$)")


def passes_of(pipeline: Pipeline) -> list[ModulePass]:
    if isinstance(pipeline, ModulePass):
        return [pipeline]
    if isinstance(pipeline, str):
        return [_instantiate(spec) for spec in _parse(pipeline)]
    if isinstance(pipeline, type):
        raise XpirError(f"a pipeline takes pass objects, not classes: write {pipeline.__name__}()")
    return [each for part in pipeline for each in passes_of(part)]


def _scan(pattern: re.Pattern[str], text: str, pipeline: str) -> list[re.Match[str]]:
    matches: list[re.Match[str]] = []
    position = 0
    while text[position:].strip():
        if (match := pattern.match(text, position)) is None:
            raise XpirError(
                f"cannot read the pipeline '{pipeline}' at '{text[position:].strip()}'; "
                "write it like 'auto-cast{level=O1 block=softmax,mean},cse'"
            )
        matches.append(match)
        position = match.end()
    return matches


def _parse(pipeline: str) -> list[ArgSpec]:
    specs: list[ArgSpec] = []
    for name, body in (match.groups("") for match in _scan(_PASS, pipeline, pipeline)):
        specs.append(spec := ArgSpec(name, {}))
        for key, values in (match.groups("") for match in _scan(_OPTION, body, pipeline)):
            if key in spec.parameters:
                raise XpirError(f"{name}: option '{key}' is given twice; list its values as a,b")
            items = re.findall(_VALUE, values)
            spec.parameters[key] = tuple(item[1:-1] if item[0] in "\"'" else item for item in items)
    return specs


def _instantiate(spec: ArgSpec) -> ModulePass:
    if pass_named(spec.name) is None:
        load_installed()
    if (pass_class := pass_named(spec.name)) is None:
        names = sorted(all_passes())
        raise XpirError(
            f"there is no pass '{spec.name}'{suggestion(spec.name, names)}; "
            f"the passes are {listing(names, 50)}"
        )
    if issubclass(pass_class, Pass):
        return pass_class.from_spec(spec)
    hints, given = get_type_hints(pass_class), spec.normalize_parameter_names().parameters
    try:
        return pass_class(**{key: options.convert(given[key], hints.get(key)) for key in given})
    except (TypeError, ValueError) as error:
        raise XpirError(f"{spec.name}: bad options: {error}") from None
