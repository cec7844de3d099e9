"""The protobuf messages of Paddle's legacy format, built when first needed."""

from functools import cache
from typing import Any

from xpir.dialects.core import dtypes

_ATTR_TYPES = """INT FLOAT STRING INTS FLOATS STRINGS BOOLEAN BOOLEANS BLOCK LONG BLOCKS LONGS
    FLOAT64S VAR VARS FLOAT64 SCALAR SCALARS"""
ATTR_TYPES = dict(enumerate(_ATTR_TYPES.split()))

VAR_TYPES = {
    **dict(enumerate(["BOOL", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "LOD_TENSOR"])),
    **dict(enumerate(["SELECTED_ROWS", "FEED_MINIBATCH", "FETCH_LIST", "STEP_SCOPES"], 8)),
    **dict(
        enumerate(["LOD_RANK_TABLE", "LOD_TENSOR_ARRAY", "PLACE_LIST", "READER", "CHANNEL"], 12)
    ),
    **dict(enumerate(["RAW", "TUPLE", "SIZE_T", "UINT8", "INT8", "BF16", "COMPLEX64"], 17)),
    **dict(enumerate(["COMPLEX128", "STRING", "STRINGS", "VOCAB", "FEED_LIST", "PSTRING"], 24)),
    **dict(enumerate(["SPARSE_COO", "SPARSE_CSR", "FP8_E4M3FN", "FP8_E5M2"], 30)),
    **dict(enumerate(["UINT16", "UINT32", "UINT64"], 36)),
}

DTYPES = {dtype.legacy_code: name for name, dtype in dtypes.DTYPES.items()}
DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}

_ENUMS = {
    "Attr.Type": ATTR_TYPES,
    "VarType.Type": VAR_TYPES,
    "Scalar.Type": {1: "BOOLEAN", 2: "LONG", 3: "FLOAT64", 4: "COMPLEX128"},
}

# Each field is "number name type"; * marks a repeated one. Old files may lack any of them.
_MESSAGES = {
    "Version": ["1 version int64"],
    "Complex": ["1 r double", "2 i double"],
    "Scalar": ["1 type Scalar.Type", "2 b bool", "3 i int64", "4 r double", "5 c Complex"],
    "Attr": [
        *("1 name string", "2 type Attr.Type", "3 i int32", "4 f float", "5 s bytes"),
        *("6 ints *int32", "7 floats *float", "8 strings *bytes", "10 b bool", "11 bools *bool"),
        *("12 block_idx int32", "13 l int64", "14 blocks_idx *int32", "15 longs *int64"),
        *("16 float64s *double", "17 var_name string", "18 vars_name *string"),
        *("19 float64 double", "20 scalar Scalar", "21 scalars *Scalar"),
    ],
    "Slot": ["1 parameter string", "2 arguments *string"],
    "OpDesc": [
        "1 inputs *Slot",
        "2 outputs *Slot",
        "3 type string",
        "4 attrs *Attr",
        "5 is_target bool",
    ],
    "TensorDesc": ["1 data_type VarType.Type", "2 dims *int64"],
    "LoDTensorDesc": ["1 tensor TensorDesc", "2 lod_level int32"],
    "VarType": [
        *("1 type VarType.Type", "2 selected_rows TensorDesc", "3 lod_tensor LoDTensorDesc"),
        "4 tensor_array LoDTensorDesc",
    ],
    "VarAttr": ["1 name string", "2 type Attr.Type", "3 i int32", "4 s string", "5 ints *int32"],
    "VarDesc": [
        *("1 name string", "2 type VarType", "3 persistable bool", "4 need_check_feed bool"),
        *("5 is_parameter bool", "6 stop_gradient bool", "7 attrs *VarAttr"),
    ],
    "BlockDesc": [
        *("1 idx int32", "2 parent_idx int32", "3 vars *VarDesc", "4 ops *OpDesc"),
        "5 forward_block_idx int32",
    ],
    "OpVersion": ["1 version int32"],
    "OpVersionPair": ["1 op_name string", "2 op_version OpVersion"],
    "OpVersionMap": ["1 pair *OpVersionPair"],
    "ProgramDesc": ["1 blocks *BlockDesc", "4 version Version", "5 op_version_map OpVersionMap"],
    # The same on the wire, with some parts left as their bytes. Those are then read and written one
    # at a time, which takes a fraction of the memory, and those that repeat only once.
    "PackedOp": ["1 inputs *Slot", "2 outputs *Slot", "3 type string", "4 attrs *bytes"],
    "PackedVar": [
        *("1 name string", "2 type bytes", "3 persistable bool", "4 need_check_feed bool"),
        *("5 is_parameter bool", "6 stop_gradient bool"),
    ],
    "PackedBlock": ["1 idx int32", "2 parent_idx int32", "3 vars *PackedVar", "4 ops *bytes"],
    "PackedProgram": [
        "1 blocks *PackedBlock",
        "4 version Version",
        "5 op_version_map OpVersionMap",
    ],
}


@cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", package="paddle")
    field_kind = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if values := _ENUMS.get(f"{name}.Type"):
            enum = message.enum_type.add(name="Type")
            for number, label in values.items():
                enum.value.add(name=label, number=number)
        for number, field_name, spelled in map(str.split, fields):
            field, type = (
                message.field.add(name=field_name, number=int(number)),
                spelled.lstrip("*"),
            )
            field.label = field_kind.LABEL_REPEATED if "*" in spelled else field_kind.LABEL_OPTIONAL
            if type.islower():
                field.type = getattr(field_kind, f"TYPE_{type.upper()}")
            else:
                field.type = field_kind.TYPE_ENUM if type in _ENUMS else field_kind.TYPE_MESSAGE
                field.type_name = f".paddle.{type}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@cache
def message_class(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"paddle.{name}"))


def decode(name: str, data: bytes) -> Any:
    """Raises `ValueError` unless `data` is such a message."""
    try:
        return message_class(name).FromString(data)
    except _decode_error() as error:
        raise ValueError(str(error)) from None


def _decode_error() -> type[Exception]:
    from google.protobuf.message import DecodeError

    return DecodeError


def encode(name: str, /, **fields: Any) -> bytes:
    return message_class(name)(**fields).SerializeToString()
