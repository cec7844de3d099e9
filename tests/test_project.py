"""What must hold for every op, package and generated page."""

import importlib
import os
import subprocess
import sys
import tomllib

from support import ROOT

from xpir.dialects import BUILT_IN_OPS
from xpir.dialects.core.op import OPS
from xpir.interp.registry import KERNELS
from xpir.passes.decompose.registry import load_decompositions

BUILT_IN = {name: OPS[name] for name in sorted(BUILT_IN_OPS)}


def test_every_op_has_a_kernel():
    load_decompositions()
    assert [name for name, op in BUILT_IN.items() if op.has_kernel and name not in KERNELS] == []


def test_kernels_name_only_keywords_that_they_are_offered():
    services = {"compiled", "out", "memo", "wanted", "rng", "op"}
    for name, kernel in KERNELS.items():
        attributes = {field.name for field in OPS[name].signature.attributes}
        assert set(kernel.keywords) <= services | attributes, name


def test_pyright_is_told_of_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
    packages = settings["setuptools"]["package-dir"]
    assert {f"src/{name.replace('.', '/')}" for name in packages} == {
        *settings["pyright"]["include"]
    }


def test_the_list_of_ops_is_current():
    command = [sys.executable, ROOT / "docs/list_ops.py"]
    printed = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"PYTHONUTF8": "1"}
    )
    current = printed.stdout.decode().splitlines()
    stored = (ROOT / "docs/ops.md").read_text("utf-8").splitlines()
    assert stored == current, "run: python docs/list_ops.py > docs/ops.md"


def test_the_public_names_stay():
    """A name may join these, but none may leave: users' programs rely on them."""
    released = {
        "xpir": """Builder Executor Function OpStats Program XpirError XpirWarning
            collect_op_stats load parse tune""",
        "xpir.passes": """AmpPass AmpRegionPass AppendBackwardPass AppendOptimizerPass
            AutoCastPass CanonicalizePass Constant CsePass DcePass
            Op Parameters Pass Pattern RecomputePass Rewriter Rule
            Value apply_patterns constraint""",
        "xpir.precision": """Diagnosis Tuned diagnose html_report output_error tune""",
        "xpir.extension": """BOOL F32 I64 I64S PdOp STR Tensor attribute kernel operand require
            result tensor_of""",
        "xpir.testing": """NumericsError verify_numerics""",
    }
    for path, names in released.items():
        module = importlib.import_module(path)
        assert set(names.split()) <= set(module.__all__)
        assert all(hasattr(module, name) for name in module.__all__)
