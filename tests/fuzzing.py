"""Feeds every reader seeded mutations of good files, and runs what it accepts.

    python tests/fuzzing.py --count 100000

Each input must work or raise `XpirError`. Input number N is the same on every run, so
`--start N --count 1 --show` repeats a fault.
"""

import argparse
import faulthandler
import importlib
import json
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stderr, suppress
from functools import cache
from io import BytesIO, StringIO
from pathlib import Path

import numpy as np
import pytest
from random_networks import assert_kernels_agree, random_network
from support import ROOT
from xdsl.dialects.builtin import ModuleOp

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, type_of
from xpir.formats import mlir, program_desc, proto, weights
from xpir.loading import read
from xpir.lowering.legacy.exporter import to_legacy
from xpir.lowering.pir.exporter import to_text as to_json
from xpir.pipeline import passes_of
from xpir.tools import arrays

STORED = ROOT / "tests/stored"
PRINTED = ROOT / "tests/lit/tools/inputs/printed.txt"
MEMORY, CPU_SECONDS = 1 << 29, 10
"""What one input may take. Past the first an allocation fails, and past the second it is a hang."""

INTEGERS = [0, 0, 1, 1, 2, 3, 4, 5, -1, -1, -2, -7, 65, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
VALUES = [*INTEGERS, 2**70, 0.5, 1e300, float("nan"), None, True, "", "x", [], {}, [[]], [0]]
TOKEN = re.compile(rb'"[^"\n]*"|-?\d+(?:\.\d+)?|[%A-Za-z_][\w.]*|\s+|.', re.DOTALL)
WORDS = '[] {} () "" ? none true nan inf 0.5 1.0e300 f16 i1 i64 f64 [ { ( , = \\ 中 \0'.encode()
PIPELINES = [
    "auto-cast{level=O2 dtype=bfloat16 promote=false allow=tanh block=matmul,add},cse",
    'append-backward{wrt="x","w"},canonicalize,dce',
    "append-backward,append-optimizer{kind=adam lr=0.01 epsilon=1e-8},amp{loss_scale=128}",
    "compress-weights{dtype=float16},lower-to-kernel",
]


# Mutations.


def mutate_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    end = at + rng.choice([1, 1, 1, 4, 8, 40])
    return rng.choice(
        [
            data[:at] + rng.randbytes(end - at) + data[end:],
            data[:at] + rng.choice([b"\0", b"\1", b"\x7f", b"\xff"]) * (end - at) + data[end:],
            data[:at] + data[end:],
            data[:end] + data[at:],
            data[:at],
        ]
    )


def mutate_tokens(data, rng):
    """Mostly keeps the syntax, so that the input gets past the parser."""
    tokens = TOKEN.findall(data) or [b""]
    numbers = [i for i, token in enumerate(tokens) if token[-1:].isdigit() and token[0] < 58]
    at = rng.randrange(len(tokens))
    match rng.randrange(8):
        case 0 | 1 | 2 if numbers:
            tokens[rng.choice(numbers)] = b"%d" % rng.choice(INTEGERS)
        case 3:
            tokens[at] = rng.choice(WORDS.split())
        case 4:
            del tokens[at : at + rng.randint(1, 4)]
        case 5:
            lines = data.splitlines(keepends=True) or [b""]
            lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines) * 2])
            return b"".join(lines)
        case 6:
            return mutate_bytes(data, rng)
        case _:
            tokens[at] = rng.choice([t for t in tokens if t[:1] == tokens[at][:1]])
    return b"".join(tokens)


def mutate_json(data, rng):
    def places(node):
        keys = node if isinstance(node, dict) else range(len(node)) if type(node) is list else ()
        for key in keys:
            yield node, key
            yield from places(node[key])

    if rng.random() < 0.2:
        return mutate_tokens(data, rng)
    found = list(places(document := json.loads(data)))
    (node, key), (other, other_key) = rng.choice(found), rng.choice(found)
    match rng.randrange(5):
        case 0:
            del node[key]
        case 1:
            node[key] = json.loads(json.dumps(other[other_key]))
        case 2 if numbers := [(n, k) for n, k in found if type(n[k]) is int]:
            node, key = rng.choice(numbers)
            node[key] = rng.choice(INTEGERS)
        case _:
            node[key] = rng.choice(VALUES)
    return json.dumps(document).encode()


def mutate_message(data, rng):
    """Changes one field of a ProgramDesc, which is then still a valid protobuf message."""

    def places(message):
        for field, value in message.ListFields():
            yield message, field.name
            if field.message_type:
                for inner in [value] if hasattr(value, "ListFields") else value:
                    yield from places(inner)

    if rng.random() < 0.3:
        return mutate_bytes(data, rng)
    found = list(places(program := proto.decode("ProgramDesc", data)))
    message, name = rng.choice(found)
    value = getattr(message, name)
    donor = getattr(
        rng.choice([m for m, n in found if n == name and type(m) is type(message)]), name
    )
    try:
        if rng.random() < 0.2:
            message.ClearField(name)
        elif not hasattr(value, "extend"):
            setattr(message, name, rng.choice(INTEGERS) if type(value) is int else donor)
        elif rng.random() < 0.4:
            del value[rng.randrange(len(value))]
        elif type(value[0]) is int:
            value[rng.randrange(len(value))] = rng.choice(INTEGERS)
        else:
            value.extend(list(donor)[:1])
    except (AttributeError, TypeError, ValueError):  # the field cannot hold that
        message.ClearField(name)
    return program.SerializeToString()


# Good files.


@cache
def ops_of(file):
    module = mlir.parse(file.read_text("utf-8"), file.name)
    return [op for op in module.ops if isinstance(op, PdOp) and not isinstance(op, pd_op.FetchOp)]


@cache
def program_around(op):
    """One op of a lit test, with the ops that it needs."""
    needed, pending = {op}, [op]
    for each in pending:
        owners = {value.owner for inner in each.walk() for value in inner.operands}
        pending += (new := {owner for owner in owners - needed if owner.parent is op.parent})
        needed |= new
    copies = {}
    module = ModuleOp([each.clone(copies) for each in op.parent.ops if each in needed])
    for col, value in enumerate(op.results):
        if isinstance(type_of(value), Tensor):
            Emitter.at_end(module.body.block)(
                pd_op.FetchOp, copies[value], output_name=f"y{col}", col=col
            )
    return module


WRITERS = {
    "mlir": lambda module: mlir.to_text(module).encode(),
    "generic": lambda module: mlir.to_stored_text(module, None, generic=True).encode(),
    "json": lambda module: to_json(module, None).encode(),
    "pdmodel": lambda module: program_desc.to_binary(to_legacy(module)),
    "pbtxt": lambda module: program_desc.to_text(to_legacy(module)).encode(),
}


@cache
def written(op, format):
    try:
        return WRITERS[format](program_around(op))
    except xpir.XpirError:
        return None


@cache
def lit_files():
    files = sorted((ROOT / "tests/lit/dialects/pd_op").glob("*.mlir"))
    return [file for file in files if "%roundtrip" in file.read_text("utf-8")]


def good_program(format, rng):
    while (data := written(rng.choice(ops_of(rng.choice(lit_files()))), format)) is None:
        pass
    return data


@cache
def model():
    return xpir.load(STORED / "model.mlir")


network = cache(random_network)


@cache
def good_arrays(save):
    save(file := BytesIO(), np.ones((2, 3), "float32"))
    return file.getvalue()


# What is done with an input.


def run(program):
    feeds = arrays.random_feeds(program, {}, 2, 0)
    xpir.Executor(program, max_iterations=100).run(feeds)


def open_program(data, file):
    program = read(data, file.name, None)
    str(program)
    run(program)


def mutated_network(rng):
    """Only numbers change, and results are left to be inferred, so that many of them still open."""
    text = re.sub(
        r"(?m)^(.*pd_op\.\w+\(.*\)) : .*$", r"\1", str(network(seed := rng.randrange(40)))
    )
    numbers = list(re.finditer(r"(?<=[ \[])-?\d+(?=[,\])])", text))
    start, end = rng.choice(numbers).span()
    return f"// {seed}\n{text[:start]}{rng.choice(INTEGERS)}{text[end:]}".encode()


def run_compiled(data, file):
    weights = network(int(data.split()[1])).parameters
    assert_kernels_agree(xpir.parse(data.decode(), weights), [(2, 9, 17), (1, 1, 1), (3, 6, 2)])


def with_file(use):
    def write_and_use(data, file):
        file.write_bytes(data)
        use(file)

    return write_and_use


def program_target(format, mutate):
    return lambda rng: mutate(good_program(format, rng), rng), open_program


def stored_target(name, mutate, use):
    return lambda rng: mutate((STORED / name).read_bytes(), rng), with_file(use)


TARGETS = {
    "custom.mlir": program_target("mlir", mutate_tokens),
    "generic.mlir": program_target("generic", mutate_tokens),
    "model.json": program_target("json", mutate_json),
    "model.pdmodel": program_target("pdmodel", mutate_message),
    "model.pbtxt": program_target("pbtxt", mutate_tokens),
    "printed.txt": (lambda rng: mutate_tokens(PRINTED.read_bytes(), rng), open_program),
    "model.pdiparams": stored_target(
        "model.pdiparams", mutate_bytes, lambda file: list(weights.read_tensors(file))
    ),
    "plan.json": stored_target(
        "plan.json", mutate_json, lambda file: model().apply(f'shard{{plan="{file}"}}')
    ),
    "recipe.json": stored_target(
        "recipe.json", mutate_json, lambda file: model().apply(f'auto-cast{{recipe="{file}"}}')
    ),
    "pipeline": (
        lambda rng: mutate_tokens(rng.choice(PIPELINES).encode(), rng),
        lambda data, _: model().apply(passes_of(data.decode(errors="surrogateescape"))),
    ),
    "network.mlir": (mutated_network, run_compiled),
    "inputs.npz": (
        lambda rng: mutate_bytes(
            good_arrays(rng.choice([np.save, np.savez, np.savez_compressed])), rng
        ),
        with_file(arrays.read_arrays),
    ),
}


class Hang(BaseException):
    pass


def attempt(use, data, file):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with redirect_stderr(StringIO()):  # for `pd_op.print`
            use(data, file)
    except xpir.XpirError:
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "worked"


def set_limits():
    def hang(*_):
        raise Hang

    faulthandler.enable()
    signal.signal(signal.SIGPROF, hang)
    if sys.platform == "linux":
        run(model())  # loads BLAS, and its buffers
        importlib.import_module("xpir.interp.native.codegen.llvm")
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY, used + MEMORY))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--only", choices=TARGETS, help="skip the inputs of other kinds")
    parser.add_argument("--show", action="store_true", help="print each fault and its input")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    set_limits()
    outcomes, faults = {name: Counter() for name in TARGETS}, Counter()
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):  # Ctrl-C ends early
        for number in range(args.start, args.start + args.count):
            name = list(TARGETS)[number % len(TARGETS)]
            if args.only not in (None, name):
                continue
            make, use = TARGETS[name]
            data = make(random.Random(number))
            try:
                outcome = attempt(use, data, Path(folder, name))
            except (Exception, Hang, pytest.fail.Exception) as error:
                outcome, frames = "faults", traceback.extract_tb(error.__traceback__)
                place = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames[:-5:-1])
                faults[place] += 1
                if faults[place] == 1:
                    print(f"input {number} ({name}): {error!r:.150} at {place}", flush=True)
                if args.show:
                    print(traceback.format_exc(), data.decode(errors="replace"))
            outcomes[name][outcome] += 1
    for name, counts in outcomes.items():
        print(f"{name:16}", ", ".join(f"{n} {outcome}" for outcome, n in sorted(counts.items())))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
