"""Offers xpir's dialects to `xdsl-opt`, and its passes under the prefix `xpir-`."""

from xdsl.universe import Universe

from xpir.dialects import all_dialects
from xpir.passes.core.base import all_passes
from xpir.plugins import load_installed

load_installed()

UNIVERSE = Universe(
    all_dialects={dialect.name: lambda dialect=dialect: dialect for dialect in all_dialects()},
    all_passes={f"xpir-{name}": lambda each=each: each for name, each in all_passes().items()},
)
