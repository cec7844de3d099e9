"""The element types in which an operator can be written, so that ONNX Runtime runs it on a CPU."""

from functools import cache

import onnx.defs

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.types import DType

_KERNELS = {
    "float32": """Acos Acosh Asin Asinh Atan Atanh AveragePool Celu Conv ConvTranspose Cos Cosh Det
        Elu Erf GRU Gelu GlobalAveragePool GlobalMaxPool GridSample HardSigmoid HardSwish
        InstanceNormalization LRN LSTM LeakyRelu Mish PRelu RNN Resize RoiAlign Selu Shrink Sinh
        Softplus Softsign Tan ThresholdedRelu""",
    "float32 float64": """BatchNormalization Ceil DFT DepthToSpace Exp Floor Gemm IsInf IsNaN
        LayerNormalization Log LogSoftmax MaxPool Reciprocal Relu Round Sigmoid Sin Softmax Sqrt
        Tanh""",
    "float32 float64 int32 int64": """Add ArgMax ArgMin Clip CumSum Div MatMul Max Min Mul Neg Pow
        Range ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Sub TopK Where""",
    "float32 float64 int32 int64 int16 int8 uint8": """Abs Greater GreaterOrEqual Less LessOrEqual
        Mod Sign""",
    "float32 float64 int32 int64 int16 int8 uint8 bool": "Equal Expand Tile",
    "float32 float64 int32 int64 int8 uint8 bool": "Pad",
    "float32 float64 int64 bool": "Trilu",
    "float32 float64 int64 int8": "Unique",
    "float32 int32 int64 uint8 bool": "NonZero",
}
RUNTIME_TYPES = {
    op: frozenset(types.split()) for types, ops in _KERNELS.items() for op in ops.split()
}
"""Of ONNX Runtime's CPU kernels, from 1.23 on. Other operators take all that ONNX allows."""

_STAND_INS: dict[DType, tuple[DType, ...]] = {
    **dict.fromkeys(("bool", "uint8", "int8", "int16"), ("int32", "int64", "float32")),
    **dict.fromkeys(("float16", "bfloat16", "float64"), ("float32",)),
    "int32": ("int64", "float64", "float32"),
    "int64": ("float64", "float32"),
}


@cache
def schema_of(op_type: str, opset: int) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op_type, opset)


@cache
def data_variable(op_type: str, opset: int) -> str | None:
    """The type variable of the operator's data, as opposed to its indices or conditions."""
    used = {each.type_str for each in schema_of(op_type, opset).inputs}
    return next((name for name in ("T", "T1") if name in used), None)


@cache
def written_dtype(op_type: str, opset: int, dtype: DType) -> DType:
    """`dtype` if the operator can be written in it, or else the type to cast its data to."""
    variable = data_variable(op_type, opset)
    constraints = schema_of(op_type, opset).type_constraints
    names = next(each.allowed_type_strs for each in constraints if each.type_param_str == variable)
    allowed = {each for each in DTYPES if _type_string(each) in names}
    if kernels := RUNTIME_TYPES.get(op_type):
        # ONNX Runtime casts around a float16 node by itself, and engines on a GPU want it as it is.
        allowed &= kernels | {"float16"}
    return next((each for each in (dtype, *_STAND_INS.get(dtype, ())) if each in allowed), dtype)


def _type_string(dtype: DType) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(DTYPES[dtype].onnx_code).lower()})"
