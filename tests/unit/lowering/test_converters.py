import xpir
from xpir.formats import program_desc


def test_a_pdmodel_states_the_attributes_that_converters_require(tmp_path):
    b = xpir.Builder()
    x = b.input("x", [2])
    b.output("y", b.less_than(x + x, b.max(x, [0])))
    b.program().save(path := tmp_path / "model.pdmodel")
    (block,) = program_desc.parse_binary(path.read_bytes(), "model").blocks
    stated = {op.type: op.attributes for op in block.ops}
    assert stated["elementwise_add"]["axis"] == stated["less_than"]["axis"] == -1
    assert stated["reduce_max"]["out_dtype"] == -1
