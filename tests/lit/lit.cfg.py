"""Run one file with `lit -v tests/lit/FILE`; pytest runs them all."""

import atexit
import os
import shutil
import sysconfig
import tempfile

import lit.formats

config, lit_config = globals()["config"], globals()["lit_config"]
config.name = "xpir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".pbtxt", ".test"]
config.excludes = ["inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp(prefix="xpir-lit-")
atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)
# test_lit.py gives a folder of commands that start faster.
folders = [lit_config.params.get("commands"), sysconfig.get_path("scripts"), os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(filter(None, folders))
for name in os.environ.keys() & {"PYTHONPATH", "OMP_NUM_THREADS", "XPIR_KERNELS"}:
    config.environment[name] = os.environ[name]
config.environment["XPIR_CACHE_DIR"] = os.path.join(config.test_exec_root, "kernels")
config.substitutions += [
    ("%root", os.path.dirname(os.path.dirname(config.test_source_root))),
    # Prints the program, parses that and prints it again, in both syntaxes.
    (
        "%roundtrip",
        "xpir-opt %s > %t.a && xpir-opt --print-op-generic %t.a | xpir-opt | diff %t.a -",
    ),
]
