"""Run one file with `lit -v tests/lit/FILE`; pytest runs them all."""

import os
import runpy
from pathlib import Path

config, lit_config = globals()["config"], globals()["lit_config"]
root = Path(__file__).resolve().parents[2]
# It is run by its path, since importing xpir would slow the start of every test.
runpy.run_path(str(root / "src/xpir/testing/lit.py"))["configure"](config, __file__)
config.substitutions.append(("%root", str(root)))
if commands := lit_config.params.get("commands"):  # test_lit.py has some that start faster
    config.environment["PATH"] = os.pathsep.join([commands, config.environment["PATH"]])
