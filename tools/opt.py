"""`xpir-opt`: read a program, apply passes, and print or save it."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from xdsl.passes import ModulePass

from xpir.formats import atomic, folder, inline_weights, mlir, overwriting, registry
from xpir.formats.registry import Source
from xpir.loading import read
from xpir.pipeline import passes_of
from xpir.program import Program
from xpir.tools import (
    authoring,
    checks,
    diagnostics,
    drawing,
    export_check,
    inputs,
    outputs,
    summary,
)
from xpir.tools.common import command_parser, read_stdin, run_command

_SEPARATOR = re.compile(rb"^(?://|#) -----+[ \t]*$", re.MULTILINE)


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "xpir-opt", "Reads a Paddle program, applies passes, and prints or saves it."
    )
    add = parser.add_argument
    add(
        "input",
        nargs="?",
        help="a model file or folder in any format; - for standard input",
    )
    outputs.add_save_flags(parser, "--output-file")
    for flag, text in {
        "--summary": "print the format, inputs, outputs, ops and weights instead of the program",
        "--split-input-file": "treat the parts between '// -----' lines as separate programs",
        "--verify-diagnostics": "succeed only if the input gives the errors that it expects",
        "--print-between-passes": "print the program after each pass but the last",
        "--time-passes": "print each pass's time to standard error",
        "--print-op-generic": "print MLIR's generic form",
        "--print-debuginfo": "print where each op came from",
        "--print-weights": "print the values of small weights, for a test that is one file",
        "--allow-unregistered-dialect": "accept ops of other dialects in generic form",
        "--disable-verify": "do not verify MLIR text as it is read",
    }.items():
        aliases = ["--parsing-diagnostics"] if flag == "--verify-diagnostics" else []
        add(flag, *aliases, action="store_true", help=text)
    authoring.add_flags(parser)
    return parser


def _text(program: Program, args: argparse.Namespace) -> str:
    if args.print_diffs:
        return ""
    if args.print_dot:
        return drawing.to_dot(program.module)
    module = program.module
    if args.print_weights:
        module = inline_weights.written_in(module, program.parameters)
    text = mlir.to_text(module, generic=args.print_op_generic, locations=args.print_debuginfo)
    return checks.check_lines(text) if args.print_checks else text


def _rewrite(
    program: Program, passes: Sequence[ModulePass], given: inputs.Inputs, args: argparse.Namespace
) -> Program:
    if not passes:
        return program
    if not (args.time_passes or args.print_between_passes or authoring.is_wanted(args)):
        return program.apply(passes)
    reporter = authoring.PassReporter(program, given, args)
    for count, each in enumerate(passes, 1):
        program = reporter.apply(program, each)
        if args.print_between_passes and count < len(passes):
            print(f"// IR after {each.name}:\n{_text(program, args)}")
    return program


def _parts(data: bytes) -> list[bytes]:
    """Each part is padded with blank lines, so that messages give the file's own line numbers."""
    starts = [0, *(match.end() for match in _SEPARATOR.finditer(data))]
    parts = _SEPARATOR.split(data)
    return [b"\n" * data.count(b"\n", 0, at) + part for at, part in zip(starts, parts, strict=True)]


def _run(argv: Sequence[str]) -> int:
    args = inputs.parse_args(_parser(), argv, default_model="-")
    passes = passes_of(args.passes)
    if args.output == Path("-"):
        args.output = None
    output: Path | None = args.output
    options = outputs.save_options(args)
    authoring.check_flags(args)
    path = None if args.input == "-" else folder.find_program(Path(args.input))
    data, name = (path.read_bytes(), str(path)) if path else (read_stdin(), "<stdin>")
    reduced_inputs = args.reduce and args.reduce.with_suffix(".npz")
    given = inputs.Inputs(args, path, "xpir-opt")
    outputs.guard(passes, [], [reduced_inputs], models=[output, args.reduce])
    if path:
        overwriting.protect(path, model=path)
    if args.reduce:
        overwriting.check_is_no_input(args.reduce)

    def process(source: bytes) -> Program:
        parsing = {
            "check": not args.disable_verify,
            "allow_unregistered": args.allow_unregistered_dialect,
        }
        return _rewrite(read(source, name, path, **parsing), passes, given, args)

    if args.summary or (output and not (args.split_input_file or args.verify_diagnostics)):
        if output:
            if args.print_op_generic and output.suffix == ".mlir":
                options["generic"] = True
            registry.format_to_write(output, options)  # before passes that may take long
        program = process(data)
        if export_check.is_wanted(args):
            export_check.check(program, given, args)
        if output:
            program.save(output, **options)
        if args.summary:
            source = Source(data, name)
            format = registry.format_of(source).describe(source)
            sys.stdout.write(summary.summarise(program, format))
        return 0
    parts = _parts(Source(data, name).text.encode()) if args.split_input_file else [data]
    if args.verify_diagnostics:
        texts = diagnostics.verify(parts, name, lambda part: _text(process(part), args))
    else:
        texts = [_text(process(part), args) for part in parts]
    text = "// -----\n".join(texts)
    if output is None:
        sys.stdout.write(text)
    elif output.suffix == ".mlir":
        overwriting.check_is_no_input(output)
        overwriting.check_keeps_its_weights(output, text)
        atomic.write_files({output: text})
    else:
        overwriting.write_beside_models({output: text})
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("xpir-opt", _run, argv)
