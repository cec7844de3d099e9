"""Sets up lit for tests of your own passes. A folder of tests needs only this `lit.cfg.py`:

from xpir.testing.lit import configure

configure(config, __file__)
"""

import atexit
import os
import shutil
import sysconfig
import tempfile
from typing import Any

import lit.formats

_PASSED_ON = ("PYTHONPATH", "OMP_NUM_THREADS", "XPIR_KERNELS")


def configure(config: Any, path: str) -> None:
    """Makes a test of each `.mlir`, `.pbtxt` and `.test` file outside of `inputs` folders.

    `path` is that of the `lit.cfg.py`. Tests find the commands of the Python that runs lit, and
    write only to a temporary folder.
    """
    config.name = "xpir"
    config.test_format = lit.formats.ShTest()
    config.suffixes = [".mlir", ".pbtxt", ".test"]
    config.excludes = ["inputs"]
    config.test_source_root = os.path.dirname(os.path.abspath(path))
    config.test_exec_root = tempfile.mkdtemp(prefix="xpir-lit-")
    atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)
    environment = config.environment
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), environment["PATH"]])
    environment.update({name: os.environ[name] for name in _PASSED_ON if name in os.environ})
    environment["XPIR_CACHE_DIR"] = os.path.join(config.test_exec_root, "kernels")
    # It prints the program, parses that and prints it again, in both syntaxes.
    roundtrip = "xpir-opt %s > %t.a && xpir-opt --print-op-generic %t.a | xpir-opt | diff %t.a -"
    config.substitutions.append(("%roundtrip", roundtrip))
