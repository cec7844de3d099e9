"""Each concern of an op has a package with a file for each family of ops."""

import importlib
import pkgutil


def import_families(package: str) -> None:
    """Imports every module of a package, which registers what they define."""
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
