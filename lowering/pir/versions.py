"""How the ops of Paddle 3.0, 3.1 and 3.2 differ from those of 3.3, which are xpir's."""

import re
from typing import Any

from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.attributes import Kind
from xpir.errors import XpirError
from xpir.formats.pir_encoding import LATEST_VERSION

RELEASES = {1: "3.0", 2: "3.1", 3: "3.2", 4: "3.3"}
"""The release of Paddle that began to write each version of the JSON."""

_NEW_OPS = {
    "masked_fill": 2,
    **dict.fromkeys(("index_elementwise_get", "index_elementwise_put", "range_v2"), 3),
    **dict.fromkeys(("index_elementwise_put_with_tensor", "median", "rint"), 3),
    **dict.fromkeys(("max_with_index", "min_with_index"), 3),
    **dict.fromkeys(("depthwise_conv2d_bias", "depthwise_conv3d_bias", "interp_antialias"), 4),
    **dict.fromkeys(("linear_v2", "nansum", "random", "rms_norm", "slogdet_v2", "std"), 4),
    **dict.fromkeys(("trunc_divide", "var", "view_shape"), 4),
    **dict.fromkeys(("gather_double_grad", "masked_select_double_grad"), 4),
    **dict.fromkeys(("put_along_axis_double_grad", "repeat_interleave_double_grad"), 4),
}
"""The first version that has the op as it is now. Its gradient ops came with it."""

_LEGACY_ONLY = ("box_clip", "legacy_generate_proposals")
"""No Paddle 3 can run these from JSON."""

_NEW_FIELDS = {
    ("repeat_interleave", "output_size"): 3,
    ("repeat_interleave_with_tensor_index", "output_size"): 3,
    ("instance_norm_grad", "bias"): 3,
    ("nanmedian_grad", "out"): 3,
}
"""None of these changes what the op computes."""

_WIDENED = {
    **dict.fromkeys(("pool2d", "lp_pool2d", "pool3d", "expand_as"), 2),
    "kthvalue": 3,
    **dict.fromkeys(("leaky_relu", "softplus", "logit", "pad3d", "group_norm"), 4),
    **{f"{mode}_interp": 4 for mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear")},
}
"""The version in which the op's 64-bit attributes stopped being 32-bit ones."""

_NARROW: dict[Kind[Any], Kind[Any]] = {
    kinds.I64: kinds.I32,
    kinds.I64S: kinds.I32S,
    kinds.F64: kinds.F32,
    kinds.F64S: kinds.F32S,
}


def version_for(release: str | None) -> int:
    """The version of the JSON that a release such as "3.0" or "3.0.0" reads."""
    if release is None:
        return LATEST_VERSION
    for version, name in RELEASES.items():
        if re.fullmatch(rf"{re.escape(name)}(\.\d+)?", str(release)):
            return version
    raise XpirError(
        f"xpir writes JSON for Paddle {', '.join(RELEASES.values())}, not '{release}'; "
        "for Paddle 2, save as .pdmodel"
    )


def _names(op_name: str) -> tuple[str, str]:
    """The op's own name, and that of its forward op."""
    dialect, _, name = op_name.removesuffix("_").partition(".")
    return (name, re.sub("(_double|_triple)?_grad$", "", name)) if dialect == "pd_op" else ("", "")


def has_op(version: int, op_name: str) -> bool:
    return all(
        _NEW_OPS.get(name, 1) <= version and name not in _LEGACY_ONLY for name in _names(op_name)
    )


def has_field(version: int, op_name: str, field: str) -> bool:
    return all(_NEW_FIELDS.get((name, field), 1) <= version for name in _names(op_name))


def stored_kind(version: int, op_name: str, kind: Kind[Any]) -> Kind[Any]:
    return _NARROW.get(kind, kind) if version < _WIDENED.get(_names(op_name)[1], 1) else kind
