"""The quick walk and copy give what xDSL's give."""

from pathlib import Path

import pytest

from xpir.dialects.core.modules import clone, ops_in
from xpir.formats import mlir

STORED = sorted((Path(__file__).parents[3] / "stored").glob("*.mlir"))


def text(module):
    return mlir.to_text(module, generic=True, locations=True)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_they_agree_with_xdsl(path):
    module = mlir.parse(path.read_text(), path.name)
    assert ops_in(module) == list(module.body.walk())
    copy = clone(module)
    assert text(copy) == text(module.clone())
    assert all(copy.is_ancestor(value.owner) for op in copy.walk() for value in op.operands)


def test_a_use_before_its_definition_is_copied():
    source = """
    %y = "pd_op.relu"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    %x = pd_op.data(name = "x", shape = [2]) : tensor<2xf32>
    """
    first, second = clone(mlir.parse(source, "text", check=False)).ops
    assert first.operands[0].owner is second
