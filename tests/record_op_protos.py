"""Records what Paddle registers for its legacy ops. Run it with a Python that has Paddle 2.6.

    python tests/record_op_protos.py > lowering/legacy/op_protos.json

A GPU build registers a few more ops than a CPU build, and needs no GPU to list them.
"""

import json
import re

from paddle.base import core, framework
from paddle.base.proto.framework_pb2 import AttrType

NOT_DENSE = re.compile(r"(sparse|c|pull|push|distributed)_.*|.*_(p|xpu)")
BOOKKEEPING = re.compile(r"op_(role|role_var|namescope|callstack|device)|with_quant_attr")
ALL_OPS = set(core.get_all_op_names())


def slots(protos):
    """`?` marks a slot that Paddle's own files may leave without a variable."""
    return " ".join(slot.name + "?" * (slot.dispensable or slot.extra) for slot in protos)


def record(proto, versions):
    defaults = core.get_op_attrs_default_value(proto.type.encode())
    attributes = [each for each in proto.attrs if not BOOKKEEPING.fullmatch(each.name)]
    typed = {each.name: [AttrType.Name(each.type)] for each in attributes}
    for name in typed.keys() & defaults.keys():
        typed[name].append(defaults[name])
    fields = {
        "inputs": slots(proto.inputs),
        "outputs": slots(proto.outputs),
        "attributes": typed,
        "computed": " ".join(each.name for each in attributes if each.support_tensor),
        "extra": " ".join(sorted(core.get_op_extra_attrs(proto.type))),
        "has_gradient": f"{proto.type}_grad" in ALL_OPS,
        "version": proto.type in versions and versions[proto.type].version_id(),
    }
    return json.dumps({key: value for key, value in fields.items() if value}, separators=",:")


if __name__ == "__main__":
    versions = core.get_op_version_map()
    protos = sorted(framework.get_all_op_protos(), key=lambda proto: proto.type)
    lines = [f'"{p.type}":{record(p, versions)}' for p in protos if not NOT_DENSE.fullmatch(p.type)]
    print("{\n" + ",\n".join(lines) + "\n}")
