"""Programs of one of Paddle's ops, in either format, as its files would hold them."""

import json
from itertools import count

import xpir
from xpir.dialects.core.types import Tensor
from xpir.formats.pir_encoding import encode_type
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate
from xpir.lowering.legacy.op_protos import op_proto
from xpir.lowering.pir.signatures import signatures_of

UNUSED_TYPE = Tensor((7,), "float32")


def flat(items):
    return [x for item in items for x in (item if isinstance(item, list) else [item])]


def legacy_program(type, inputs, attributes, outputs, differentiated=()):
    """`outputs` lists slots, or tells how many variables each has. A tuple is rows and offsets."""
    feeds, slots, offsets = {}, {}, {}
    for slot, given in inputs.items():
        if isinstance(given, tuple):
            given, offsets[f"{slot}0"] = given
        named = {f"{slot}{i}": x for i, x in enumerate(flat([given])) if x is not None}
        feeds, slots[slot] = feeds | named, list(named)
    counts = outputs if isinstance(outputs, dict) else dict.fromkeys(outputs, 1)
    written = {slot: [f"new {slot}{i or ''}" for i in range(n)] for slot, n in counts.items()}
    ops, fetched = [LegacyOp(type, slots, written, attributes)], flat(written.values())
    if proto := op_proto(type.removesuffix("_grad")):
        ops[0].attribute_types = proto.types
    if differentiated:
        gradients = {f"{s}@GRAD": [f"{name}@GRAD" for name in slots[s]] for s in differentiated}
        seed = {f"{next(iter(written))}@GRAD": [f"{fetched[0]}@GRAD"]}
        ops.append(LegacyOp("cos", {"X": fetched[:1]}, {"Out": flat(seed.values())}, {}))
        ops.append(LegacyOp(f"{type}_grad", slots | written | seed, gradients, attributes))
        fetched += flat(gradients.values())
    ops += [LegacyOp("fetch", {"X": [name]}, {}, {"col": i}) for i, name in enumerate(fetched)]
    variables = {name: Variable(name) for op in ops for name in flat(op.outputs.values())}
    for name, x in feeds.items():
        variables[name] = Variable(name, dtype=x.dtype.name, shape=x.shape, need_check_feed=True)
    for name, own in offsets.items():
        variables[name].lod_level, feeds[f"{name}.lod0"] = 1, own
    return xpir.Program(translate(LegacyProgram([LegacyBlock(variables, ops)]), {})), feeds


class Json:
    def __init__(self):
        self.ops, self.ids, self.feeds = [], count(1), {}

    def op(self, tag, *operands, results=1, type=UNUSED_TYPE, **attributes):
        ids = [next(self.ids) for _ in range(results)]
        self.ops.append(
            {
                "#": tag,
                "A": [{"N": name, "AT": {"#": "any", "D": v}} for name, v in attributes.items()],
                "I": [{"%": id} for id in operands],
                "O": [{"%": id, "TT": encode_type(type)} for id in ids],
            }
        )
        return ids

    def fed(self, x):
        if isinstance(x, list):
            return self.op("0.combine", *map(self.fed, x))[0]
        if x is None:
            return 0
        self.feeds[name := f"x{len(self.feeds)}"] = x
        return self.op("1.data", name=name, type=Tensor(x.shape, x.dtype.name))[0]

    def call(self, name, operands, attributes):
        """The op's operands and results, by Paddle's names."""
        signature = [*signatures_of(f"pd_op.{name}").values()][-1]
        if isinstance(operands, dict):
            operands = [operands[slot.name] for slot in signature.operands]
        results = self.op(f"1.{name}", *operands, results=len(signature.results), **attributes)
        slots = (signature.operands, operands), (signature.results, results)
        return [{s.name: id for s, id in zip(*pair, strict=True)} for pair in slots]

    def program(self, outputs):
        for col, id in enumerate(outputs):
            self.op("1.fetch", id, name=f"y{col}", col=col)
        top = {"regions": [{"blocks": [{"args": [], "ops": self.ops}]}]}
        return xpir.parse(json.dumps({"base_code": {"magic": "pir", "version": 4}, "program": top}))

    def run(self, outputs):
        return xpir.Executor(self.program(outputs), seed=0).run(self.feeds)


def run_json(name, *operands, **attributes):
    file = Json()
    return file.run(file.call(name, [*map(file.fed, operands)], attributes)[1].values())


def run_legacy(type, outputs, attributes, **inputs):
    program, feeds = legacy_program(type, inputs, attributes, outputs.split())
    return xpir.Executor(program, seed=0).run(feeds)
