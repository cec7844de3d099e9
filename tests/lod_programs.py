"""Small legacy programs on sequences."""

from itertools import chain

import numpy as np

import xpir
from xpir.dialects.analysis.verifier import verify
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable, parse_binary
from xpir.lowering.legacy.importer import translate

ROWS = np.float32([[1], [4], [2], [3], [5]])
FEEDS = {"x": ROWS, "x.lod0": np.int64([0, 3, 5])}
TYPES = {bool: "BOOLEAN", int: "INT", float: "FLOAT", str: "STRING", tuple: "INTS"}


def op(type, out="", slot="Out", **given):
    """Capitalized keywords are inputs, and the others attributes."""
    inputs = {key: value.split() for key, value in given.items() if key[0].isupper()}
    attributes = {key: value for key, value in given.items() if key not in inputs}
    types = {key: TYPES[value.__class__] for key, value in attributes.items()}
    return LegacyOp(type, inputs, {slot: [out]} if out else {}, attributes, types)


def pool(x):
    return op("sequence_pool", "out", X=x, pooltype="SUM")


def program(*ops, levels=1, body=(), **others):
    """It takes `x` and the `others`, given by their shapes, and returns `out`.

    `body` is a second block. Variables whose names end in `_array` are tensor arrays, and
    `id_array` holds integers.
    """
    variables = {
        name: Variable(name, shape=shape, lod_level=levels, need_check_feed=True)
        for name, shape in ({"x": (-1, 1)} | others).items()
    }
    written = (names for each in (*ops, *body) for names in each.outputs.values())
    for name in chain(*written):
        kind = "LOD_TENSOR_ARRAY" if name.endswith("_array") else "LOD_TENSOR"
        dtype = "int64" if name == "id_array" else "float32"
        variables.setdefault(name, Variable(name, kind, dtype, (-1, 1)))
    block = LegacyBlock(variables, [*ops, op("fetch", X="out", col=0)])
    verify(module := translate(LegacyProgram([block, LegacyBlock({}, list(body), 0)]), {}))
    return xpir.Program(module)


def run(program, feeds=FEEDS):
    return xpir.Executor(program).run(feeds)[0].ravel().tolist()


def saved(program, path):
    program.save(path)
    return parse_binary(path.read_bytes(), "model").blocks[0]
