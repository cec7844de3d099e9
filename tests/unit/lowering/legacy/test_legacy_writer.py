"""A written `.pdmodel` looks like Paddle 2.6's own, and means the same to Paddle 2."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.op import OPS
from xpir.dialects.pd_op.primitives import Core
from xpir.formats.program_desc import (
    LegacyBlock,
    LegacyOp,
    LegacyProgram,
    Variable,
    parse_binary,
    to_binary,
)
from xpir.lowering.legacy.export import WORKAROUNDS, mapping_of
from xpir.lowering.legacy.exporter import to_legacy
from xpir.lowering.legacy.importer import translate
from xpir.lowering.legacy.mapping import MAPPINGS, Ints, Scalar
from xpir.lowering.legacy.op_protos import op_proto

EXAMPLE = Path(__file__).with_name("example.pdmodel")
PROGRAMS = sorted((Path(__file__).parents[1] / "written").glob("*.mlir"))


def written(program):
    return parse_binary(to_binary(to_legacy(program.module)), "")


def ops_of(text):
    return written(xpir.parse(text)).blocks[0].ops


def run_as_pdmodel(program, feeds, tmp_path):
    program.save(path := tmp_path / "model.pdmodel")
    return xpir.Executor(xpir.load(path)).run(feeds)


def test_paddles_own_file_is_written_as_paddle_wrote_it():
    """`record_example.py` had Paddle write the file."""

    def outline(op):
        extra = op_proto(op.type).extra
        inputs = [(slot, len(names)) for slot, names in op.inputs.items()]
        outputs = [(slot, len(names)) for slot, names in op.outputs.items() if slot != "XShape"]
        attributes = [(n, op.attribute_types[n], v) for n, v in op.attributes.items()]
        return op.type, inputs, outputs, [each for each in attributes if each[0] not in extra]

    paddles, ours = parse_binary(EXAMPLE.read_bytes(), ""), written(xpir.load(EXAMPLE))
    assert [*map(outline, ours.blocks[0].ops)] == [*map(outline, paddles.blocks[0].ops)]
    assert "set_value" in ours.op_versions
    assert ours.op_versions.items() <= paddles.op_versions.items()


@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_every_written_op_has_the_slots_and_attributes_of_its_proto(source):
    for block in written(xpir.parse(source.read_text())).blocks:
        for op in block.ops:
            if proto := op_proto(op.type):
                assert list(op.inputs) == sorted(proto.inputs)
                required = {slot for slot, optional in proto.outputs.items() if not optional}
                assert required <= op.outputs.keys() <= proto.outputs.keys()
            proto = proto or op_proto(op.type.removesuffix("_grad"))
            assert proto.types.keys() <= op.attributes.keys()
            for name, type in proto.types.items():
                assert op.attribute_types[name] in (type, "VAR", "VARS")


def test_every_mapping_names_slots_that_paddle_has():
    for mapping in MAPPINGS.values():
        proto, signature = op_proto(mapping.legacy_type), mapping.op_class.signature
        slots = set()
        for field in signature.operands:
            match mapping.operand_spec(field):
                case Ints(_, tensor, tensors):
                    slots |= {tensor, tensors}
                case Scalar(_, tensor) | (str() as tensor):
                    slots.add(tensor)
        slots |= {mapping.slot(field.name) for field in signature.results}
        unknown = slots - {"", None, *proto.inputs, *proto.outputs}
        assert unknown <= {"Moment2Max", "Moment2MaxOut"}, mapping.legacy_type


def test_every_core_op_has_a_legacy_form():
    core = [op for op in OPS.values() if op.has_trait(Core)]
    lacking = [op for op in core if not mapping_of(op) and op not in WORKAROUNDS]
    assert core
    assert not lacking


def test_feed_ops_descend_as_jit_load_expects():
    b = xpir.Builder()
    b.output("difference", b.input("a", [1]) - b.input("b", [1]))
    first, second, *_ = written(b.program()).blocks[0].ops
    assert (first.outputs["Out"], first.attributes["col"]) == (["b"], 1)
    assert (second.outputs["Out"], second.attributes["col"]) == (["a"], 0)


def test_an_output_named_like_paddles_copy_is_one_and_keeps_its_place():
    """`paddle.jit.load` drops the op that writes such a name, and takes its input instead."""
    b = xpir.Builder()
    x = b.input("x", [1])
    b.output("plain", b.sin(x))
    b.output("save_infer_model/scale_0.tmp_0", b.scale(x, 3.0))
    *_, tripled, plain, copy, last = written(b.program()).blocks[0].ops
    assert [op.type for op in (plain, copy, last)] == ["fetch", "scale", "fetch"]
    assert (tripled.attributes["scale"], copy.attributes["scale"]) == (3, 1)
    assert copy.inputs["X"] == tripled.outputs["Out"]
    assert copy.outputs["Out"] == last.inputs["X"] == ["save_infer_model/scale_0.tmp_0"]


def test_a_logical_reduction_has_the_axes_that_converters_read():
    b = xpir.Builder()
    b.output("y", b.any(b.input("x", [2, 2], "bool"), axis=[1]))
    _, reduction, _ = written(b.program()).blocks[0].ops
    assert (reduction.type, reduction.attribute_types["dim"]) == ("reduce_any", "INTS")


def test_ops_have_the_roles_by_which_paddle_prunes_a_program_for_test():
    ops = ops_of("""
        %x = pd_op.data(name = "x", shape = [3])
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<3xf32>
        %y = pd_op.tanh(%w)
        %g = pd_op.tanh_grad(%y, %x)
        %rate = pd_op.full(shape = [1], value = 0.5)
        %new, %master = pd_op.sgd_(%w, %rate, %g)
        pd_builtin.set_parameter(%new, parameter_name = "w")""")
    roles = {op.type: op.attributes["op_role"] for op in ops}
    assert (roles["tanh"], roles["tanh_grad"], roles["sgd"]) == (0, 1, 2)


@pytest.mark.parametrize("computed_stride", [False, True])
def test_computed_bounds_take_pythons_elements_in_either_direction(computed_stride, tmp_path):
    b = xpir.Builder()
    x = b.input("x", [-1])
    start, end, stride = (b.input(name, [1], "int64") for name in ("start", "end", "stride"))
    bounds = start, end, stride if computed_stride else [-2]
    b.output("taken", taken := b.strided_slice(x, *bounds, axes=[0]))
    b.output("spread", b.strided_slice_grad(x, taken, *bounds, axes=[0]))
    b.output("negated", b.set_value_with_tensor(x, -taken, *bounds, axes=[0]))
    b.program().save(path := tmp_path / "model.pdmodel")
    executor, array = xpir.Executor(xpir.load(path)), np.arange(1, 6, dtype=np.float32)
    positions = (-(2**63) + 1, -6, -2, -1, 0, 3, 9)
    for numbers in itertools.product(positions, positions, (-2, 2)[: 1 + computed_stride]):
        feeds = {n: np.array([v]) for n, v in zip(("start", "end", "stride"), numbers, strict=True)}
        taken, spread, negated = executor.run({"x": array, **feeds})
        assert taken.tolist() == array[slice(*numbers)].tolist()
        assert spread.tolist() == np.where(np.isin(array, taken), array, 0).tolist()
        assert negated.tolist() == (array - 2 * spread).tolist()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_shifts_are_written_without_the_ops_that_paddle_2_lacks(dtype, tmp_path):
    b = xpir.Builder()
    x, y = b.input("x", [-1, 1], dtype), b.input("y", [-1], dtype)
    b.output("left", b.op(pd_op.BitwiseLeftShiftOp, x, y)[0])
    b.output("right", b.bitwise_right_shift(x, y))
    b.output("logical", b.bitwise_right_shift(x, y, is_arithmetic=False))
    limits = np.iinfo(dtype)
    feeds = {
        "x": np.array([[limits.min], [-5], [0], [77], [limits.max]]).astype(dtype),
        "y": np.array([-1, 0, 1, 3, limits.bits - 1, limits.bits, 100]).astype(dtype),
    }
    expected = xpir.Executor(b.program()).run(feeds)
    for got, want in zip(run_as_pdmodel(b.program(), feeds, tmp_path), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_a_computed_bound_of_set_value_is_declared_as_converters_need_it():
    b = xpir.Builder()
    x, start = b.input("x", [4]), b.input("start", [-1], "int32")
    b.output("y", b.set_value(x, [start], [3], [1], axes=[0], values=[7.0]))
    (block,) = written(b.program()).blocks
    (op,) = (op for op in block.ops if op.type == "set_value")
    (bound,) = (block.variables[name] for name in op.inputs["StartsTensorList"])
    assert (bound.dtype, bound.shape) == ("int64", (1,))
    assert op.attributes["starts"] == op.attributes["shape"] == ()


def test_a_gradient_op_is_given_no_negative_index():
    b = xpir.Builder()
    x, index = b.input("x", [4, 3]), b.input("index", [2], "int64")
    b.output("y", b.scatter_grad(index, b.input("updates", [2, 3]), x))
    ops = written(b.program()).blocks[0].ops
    (wrap,), (gradient,) = (
        [op for op in ops if op.type == t] for t in ("elementwise_sub", "scatter_grad")
    )
    assert gradient.inputs["Ids"] == wrap.outputs["Out"]


def test_a_legacy_round_is_written_back_with_ops_that_converters_have():
    variables = {name: Variable(name, shape=(2,)) for name in "xy"}
    ops = [
        LegacyOp("round", {"X": ["x"]}, {"Out": ["y"]}, {}),
        LegacyOp("fetch", {"X": ["y"]}, {}, {}),
    ]
    program = xpir.Program(translate(LegacyProgram([LegacyBlock(variables, ops)]), {}), {})
    types = {op.type for op in written(program).blocks[0].ops}
    assert "floor" in types
    assert not types & {"trunc", "isinf_v2"}
