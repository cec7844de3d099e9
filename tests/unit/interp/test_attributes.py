"""No op accepts an attribute and ignores it, unless that is known to change no result."""

import dis
import inspect
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from types import CodeType, FunctionType

import xpir.interp.kernels  # noqa: F401  (importing them registers them)
from xpir.dialects import pd_op
from xpir.dialects.core.op import OPS, PdOp
from xpir.interp.registry import KERNELS
from xpir.passes.decompose import attention
from xpir.passes.decompose.registry import decomposition_of

NO_EFFECT = {
    "it chooses a device": "*:place memcpy*:dst_place_type seed:force_cpu",
    "it tunes Paddle's kernel, or chooses among equivalent ones": """
        adam*:min_row_size_to_use_multithread deformable_conv*:im2col_step
        cross_entropy_with_softmax*:numeric_stable_mode norm*:is_test""",
    "it restates a size that the operands give": """
        repeat_interleave*:output_size rnn*:input_size slice*:infer_flags""",
    "xpir always sorts, and stably, which the other value allows too": "topk*:sorted",
    "it says which results are needed, and all are computed": """
        flash*:return_softmax
        unique*:return_* fractional_max_pool*:return_mask eigvalsh*:is_test""",
    "Paddle's kernel ignores it too": """
        lp_pool2d*:exclusive unpool*:data_format
        bitwise_left_shift:is_arithmetic p_norm*:epsilon std*:unbiased var*:unbiased
        *quantize_linear:qmin dequantize_linear:round_type dequantize_linear:is_test""",
    "it only gives the default of `qmax`, in the legacy importer": "*quantize_linear:bit_length",
    "`expand_lazy_updates` spells it with other ops first": "adam*:lazy_mode embedding:sparse",
    "the legacy importer spells it with `quantize_linear`, where the file has the scales": """
        fake_channel_wise_quantize_abs_max:is_test""",
    "it names one of Paddle's generators, whose state no file holds": """
        seed:deterministic *:rng_name""",
    "it changes only the wording of what is printed": """
        print:print_tensor_layout print:print_tensor_lod print:print_tensor_name""",
    "the verifier allows only the value that means broadcasting": """
        add*_grad:axis subtract*_grad:axis multiply*_grad:axis divide*_grad:axis""",
    "the pass that makes the op has acted on it": """
        pd_dist.reshard:source pd_dist.batch_norm*:is_test pd_dist.batch_norm*:use_global_stats
        pd_dist.batch_norm*:trainable_statistics""",
    "the shape of the incoming gradient tells it": """
        *_grad:keepdim *_grad:keep_dim pool*_grad:ceil_mode *_transpose_grad:output_*
        expand_as_grad:target_shape fft_c2r_grad:last_dim_size fft_r2c_grad:onesided
        svd_grad:full_matrices unpool*_grad:* frame_grad:frame_length""",
    "the forward op's saved results tell it": """
        eigvalsh_grad:uplo fractional_max_pool?d_grad:* lu_grad:pivot warp*_grad:blank
        warprnnt_grad:fastemit_lambda fused_*dropout*_grad:*seed
        argsort_grad:descending argsort_grad:stable topk_grad:largest kthvalue_grad:k
        max_pool?d_with_index_grad:* roi_pool_grad:* pd_dist.batch_norm_grad:epsilon
        rnn_grad:hidden_size rnn_grad:seed hardsigmoid_grad:offset""",
    "the derivative does not depend on it": """
        *batch_norm*_grad:momentum fake_*_grad:* thresholded_relu_grad:value
        scatter_grad:overwrite lu_unpack_grad:unpack_pivots""",
    "it changes only the gradient": "warpctc:norm_by_times",
}
"""By reason, patterns of `op:attribute`."""
HANDING_ON = {"attribute_values", "compute"}
"""With these a gradient op gives all its attributes to its forward op."""


def instructions(code):
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from instructions(inner)


@cache
def mentions(function):
    """The names that a function loads: members of any object, its own keywords, and globals."""
    members, variables, outer = set(), set(), []
    for each in instructions(function.__code__):
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "LOAD_CONST"):
            items = each.argval if isinstance(each.argval, tuple) else [each.argval]
            members.update(item for item in items if isinstance(item, str))
        elif each.opname == "LOAD_GLOBAL":
            outer.append(function.__globals__.get(each.argval))
        elif "LOAD_FAST" in each.opname or each.opname == "LOAD_DEREF":
            variables.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    for cell in function.__closure__ or ():
        outer.append(held := cell.cell_contents)
        if isinstance(held, FunctionType):  # a formula, which is given attributes by position too
            members.update(inspect.getfullargspec(held).args)
    return members | variables.intersection(inspect.getfullargspec(function).kwonlyargs), outer


def computation(op_class):
    """The function that gives the op's results."""
    decomposition, kernel = decomposition_of(op_class), KERNELS.get(op_class.name)
    if kernel and kernel.function.__module__ != "xpir.interp.composite":
        return kernel.function
    return decomposition and decomposition.function


@cache
def names_read(op_class):
    """What the op's kernel and `infer` mention, with all that they call."""
    forward = getattr(op_class, "forward", op_class)
    classes = [*op_class.__mro__, *forward.__mro__, *getattr(forward, "forward", forward).__mro__]
    # A gradient op's `infer` asks its forward op only in order to check its operands.
    own = [vars(each) for each in classes if each not in (*PdOp.__mro__, pd_op.GradOp)]
    pending = [computation(op_class), forward is op_class and op_class.infer]
    found, seen = set(), set()
    while pending:
        match function := pending.pop():
            case property():
                pending.append(function.fget)
            case dict() if function is attention.FORMULAS:
                pending += [each for op, each in function.items() if issubclass(forward, op)]
            case cached_property() | partial():
                pending.append(function.func)
            case FunctionType() if function.__module__.startswith("xpir") and function not in seen:
                seen.add(function)
                names, outer = mentions(function)
                found |= names
                pending += outer
                pending += [members.get(name) for members in own for name in names]
    hands_them_on = forward is not op_class and not found.isdisjoint(HANDING_ON)
    return found | names_read(forward) if hands_them_on else found


@cache
def unread():
    return {
        f"{name.removeprefix('pd_op.')}:{field.name}"
        for name, op_class in OPS.items()
        if op_class.__module__.startswith("xpir") and computation(op_class)
        for field in op_class.signature.attributes
        if field.name not in names_read(op_class) and len(field.choices) != 1
    }


def patterns():
    return " ".join(NO_EFFECT.values()).split()


def test_every_attribute_is_read_or_has_no_effect():
    excused = patterns()
    assert {name for name in unread() if not any(fnmatchcase(name, p) for p in excused)} == set()


def test_no_excuse_is_out_of_date():
    assert [p for p in patterns() if not any(fnmatchcase(name, p) for name in unread())] == []
