"""Prints pip constraints that hold each dependency at the lowest version in pyproject.toml."""

import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for text in chain(project["dependencies"], *project["optional-dependencies"].values()):
    requirement = Requirement(text)
    if requirement.name == project["name"]:
        continue
    bounds = [each.version for each in requirement.specifier if each.operator in (">=", "==")]
    if not bounds:
        raise SystemExit(f"pyproject.toml gives no lowest version of {requirement.name}")
    print(f"{requirement.name}=={bounds[0].removesuffix('.*')}")
