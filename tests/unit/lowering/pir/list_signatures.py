"""Prints lowering/pir/signatures.txt from Paddle's own op definitions, on Linux for x86-64.

    python list_signatures.py PYTHON_3.0 PYTHON_3.1 PYTHON_3.2 PYTHON_3.3

Each argument is a Python that has that release of paddlepaddle. Paddle's Python API does not give
the kinds of attributes, so this calls each op's `GetOpInfo` in libpaddle.so and reads the structs
of op_yaml_info_util.h.
"""

import ctypes
import json
import re
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HEADER = """\
# The ops of Paddle 3.0.0, 3.1.0, 3.2.0 and 3.3.1, from tests/unit/lowering/pir/list_signatures.py.
# names JSON-versions | operands | attribute:kind | results
# [] marks a vector or a list, and ? a slot that may be empty."""
KINDS = {"Bool": "bool", "Int32": "i32", "Int64": "i64", "Float": "f32", "Double": "f64"}
KINDS |= {"Str": "str", "DataType": "dtype", "Place": "place", "IntArray": "int_array"}
SCALARS = {"float": "scalar_f32", "double": "scalar_f64", "int64_t": "scalar_i64"}
OP_CLASS = re.compile(r'class\s+(?:\w+\s+)?(\w+)\s+:[^}]*?name\(\)\s*\{\s*return "pd_op\.(\w+)"')


def words(address):
    return struct.unpack("2Q", ctypes.string_at(address, 16))


def string(address):
    return ctypes.string_at(*words(address)).decode()


def slot(address):
    is_vector, is_optional = "Vector" in string(address + 32), ctypes.string_at(address + 64, 1)[0]
    return string(address) + ("[]" if is_vector else "") + ("?" if is_optional else "")


def attribute(address):
    *arrays, element = re.findall(r"(\w+)Attribute", string(address + 32))
    kind = KINDS.get(element) or SCALARS.get(string(address + 64), "scalar")
    return f"{string(address)}:{kind}" + ("[]" if arrays else "")


def signature(get_op_info):
    """libstdc++ lays a tuple out backwards, so its three vectors are the last that is written."""
    buffer = ctypes.create_string_buffer(b"\xaa" * 2048, 2048)
    get_op_info(buffer)
    end = ctypes.addressof(buffer) + len(buffer.raw.rstrip(b"\xaa"))
    vectors = [(slot, end - 24, 72), (attribute, end - 48, 96), (slot, end - 72, 72)]
    return " | ".join(" ".join(map(read, range(*words(at), size))) for read, at, size in vectors)


def signatures_of_this_paddle():
    import paddle

    root = Path(paddle.__file__).parent
    library = ctypes.CDLL(str(root / "base/libpaddle.so"))
    found = {}
    for header in ("pd_op.h", "manual_op.h", "control_flow_op.h"):
        text = (root / "include/paddle/fluid/pir/dialect/operator/ir" / header).read_text()
        for op_class, name in OP_CLASS.findall(text):
            symbol = f"_ZN6paddle7dialect{len(op_class)}{op_class}9GetOpInfoB5cxx11Ev"
            if hasattr(library, symbol):
                found[name] = signature(library[symbol])
    return found


def table(pythons):
    versions = defaultdict(str)
    for version, python in enumerate(pythons, 1):
        output = subprocess.run([python, __file__], capture_output=True, check=True).stdout
        for row in json.loads(output.splitlines()[-1]).items():
            versions[row] += str(version)
    names = defaultdict(list)  # an op and its in-place form share a line
    for (name, text), held_by in sorted(versions.items()):
        names[name.removesuffix("_"), held_by, text].append(name)
    for (_, held_by, text), twins in sorted(names.items()):
        yield " ".join(f"{','.join(twins)} {held_by} | {text}".split())


if __name__ == "__main__":
    if sys.argv[1:]:
        print(HEADER, *table(sys.argv[1:]), sep="\n")
    else:
        print(json.dumps(signatures_of_this_paddle()))
