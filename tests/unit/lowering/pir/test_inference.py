"""What the JSON writer does for the sake of Paddle Inference and `paddle.jit.load`."""

import json

import pytest

import xpir

X = '%x = pd_op.data(name = "x", shape = [2, 3])\n'


def written(text, path):
    xpir.parse(X + text).save(path / "model.json")
    document = json.loads((path / "model.json").read_text())
    return document["program"]["regions"][0]["blocks"][0]["ops"]


def attributes(op):
    return {each["N"]: each["AT"]["D"] for each in op["A"]}


@pytest.mark.parametrize(
    ("other", "is_guarded"),
    [("%h", True), ("%twin", True), ("%x", False)],
    ids=["read again", "read again once merged", "last reader"],
)
def test_an_op_may_not_overwrite_a_value_that_is_read_later(other, is_guarded, tmp_path):
    text = f"""
        %h = pd_op.add(%x, %x)
        %twin = pd_op.add(%x, %x)
        %square = pd_op.pow(%h, y = 2.0)
        %y = pd_op.multiply(%square, {other})"""
    (power,) = (op for op in written(text, tmp_path) if op["#"] == "1.pow")
    assert attributes(power).get("is_inplace", False) == is_guarded


def test_outputs_are_in_order_and_each_has_a_value_and_a_name_of_its_own(tmp_path):
    text = """
        %a = pd_op.tanh(%x)
        %b = pd_op.tanh(%x)
        pd_op.fetch(%b, name = "y", col = 2)
        pd_op.fetch(%a, name = "y", col = 1)
        pd_op.fetch(%a, name = "x", col = 0)"""
    ops = written(text, tmp_path)
    makers = {op["O"][0]["%"]: op for op in ops}

    def copies(op):
        maker = makers[op["I"][0]["%"]]
        return 1 + copies(maker) if maker["#"] == "1.assign" else 0

    fetches = [op for op in ops if op["#"] == "1.fetch"]
    assert [attributes(op)["name"] for op in fetches] == ["x_0", "y", "y_2"]
    assert list(map(copies, fetches)) == [0, 1, 2]
    assert xpir.load(tmp_path / "model.json").output_names == ["x", "y", "y"]


def test_a_program_without_weights_gets_one_for_paddle_3_0_alone(tmp_path):
    program = xpir.parse(X + 'pd_op.fetch(%x, name = "y", col = 0)')
    program.save(tmp_path / "new.json")
    program.save(tmp_path / "old.pdmodel")
    program.save(tmp_path / "old.json", paddle_version="3.0")
    assert [path.name for path in tmp_path.glob("*.pdiparams")] == ["old.pdiparams"]
    assert not xpir.load(tmp_path / "old.json").parameters
    assert not xpir.load(tmp_path / "old.pdmodel").parameters


@pytest.mark.parametrize(("op", "sizes"), [("reshape", [6]), ("unsqueeze", [0])])
def test_a_reshaped_transpose_that_a_vector_holds_cannot_be_fused(op, sizes, tmp_path):
    text = f"""
        %moved = pd_op.transpose(%x, perm = [1, 0])
        %sizes = pd_op.full_int_array(value = {sizes})
        %part = pd_op.{op}(%moved, %sizes)
        %parts = pd_builtin.combine(%part, %part)
        %y = pd_op.stack(%parts)
        pd_op.fetch(%y, name = "y", col = 0)"""
    written(text, tmp_path)
    (saved,) = (each for each in xpir.load(tmp_path / "model.json").module.ops if op in each.name)
    assert saved.operands[1].owner.name == "pd_op.assign_value"
