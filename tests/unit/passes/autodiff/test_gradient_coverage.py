"""Every op has a gradient that is tested, or a stated reason why not."""

from gradient_cases import CASES

from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import OPS
from xpir.dialects.core.types import FLOATS
from xpir.dialects.pd_op import GradOp
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS
from xpir.passes.autodiff.engine import NOT_DIFFERENTIABLE, RULES

EXEMPT = {
    "it has no results": "set_parameter shadow_output yield assert",
    "it is inlined first": "run_program",
    "it returns no floats": """
        isnan isinf isfinite logical_not logical_and logical_or logical_xor all any
        equal not_equal less_than less_equal greater_than greater_equal isclose allclose equal_all
        shape shape64 numel is_empty array_length sequence_mask
        crf_decoding argmax argmin nonzero searchsorted nms multinomial
        matrix_rank matrix_rank_tol matrix_rank_atol_rtol""",
    "it runs after the backward pass": """
        sgd_ momentum_ adadelta_ adam_ adamw_ merged_adam_
        adagrad_ adamax_ asgd_ lamb_ rmsprop_ rprop_ nadam_ radam_ merged_momentum_ lars_momentum_
        average_accumulates_
        check_finite_and_unscale_ update_loss_scaling_""",
    "no rule yet; Paddle has none either": "opaque unique lstsq",
    "its decomposition is differentiated": """
        lod_reset sequence_pool sequence_softmax sequence_reverse sequence_conv row_conv gru lstm
        sequence_expand sequence_expand_as sequence_concat sequence_slice sequence_reshape
        sequence_pad sequence_unpad linear_chain_crf
        fc clip_by_norm fused_bn_add_activation unique_consecutive bincount box_coder box_clip
        yolo_box fake_dequantize_max_abs fake_channel_wise_dequantize_max_abs dequantize_linear
        variable_length_memory_efficient_attention fused_bias_residual_layernorm fused_bias_act
        eigvals""",
}
TESTED_ELSEWHERE = {
    "their rule refuses": """
        fake_quantize_abs_max fake_channel_wise_quantize_abs_max fake_quantize_range_abs_max
        fake_quantize_moving_average_abs_max quantize_linear""",
    "in every case, or in cases of their own": """
        combine split slice fetch if while assign_array array_read array_write_ array_pop
        slice_array slice_array_dense array_to_tensor""",
    "they take symmetric matrices": "cholesky eigh eigvalsh",
    "they pass the gradient on unchanged": """
        print memcpy memcpy_d2h memcpy_h2d
        moving_average_abs_max_scale fake_quantize_dequantize_abs_max
        fake_channel_wise_quantize_dequantize_abs_max
        fake_quantize_dequantize_moving_average_abs_max""",
}

FORWARD_OPS = [
    op_class
    for name, op_class in OPS.items()
    if name.startswith(("pd_op.", "pd_builtin."))
    and op_class.__module__.startswith("xpir.")
    and not issubclass(op_class, GradOp)
]


def names(op_classes):
    return {op_class.name.partition(".")[2] for op_class in op_classes}


def listed(table):
    return {name for words in table.values() for name in words.split()}


def takes_floats(op_class):
    return op_class.signature.regions or any(
        field.form not in (Form.INTS, Form.SCALAR) and not FLOATS.isdisjoint(field.dtypes)
        for field in op_class.signature.operands
    )


def test_each_op_has_a_gradient_or_a_reason():
    handled = {*RULES, *GRADIENT_OPS, *NOT_DIFFERENTIABLE}
    without = [op for op in FORWARD_OPS if op not in handled and takes_floats(op)]
    assert names(without) == listed(EXEMPT)


def test_each_rule_has_a_case():
    differentiable = [op for op in FORWARD_OPS if op in RULES or op in GRADIENT_OPS]
    assert names(differentiable) - listed(TESTED_ELSEWHERE) <= {case.name for case in CASES}
