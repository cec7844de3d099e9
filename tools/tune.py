"""`xpir-tune`: say why a model breaks in low precision, and fix it to an error budget."""

import argparse
import functools
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from xdsl.passes import ModulePass

from xpir import plugins, precision
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, XpirWarning, listing, suggestion
from xpir.formats import folder, overwriting, registry
from xpir.loading import load
from xpir.passes.quantize.encodings import ENCODINGS
from xpir.pipeline import passes_of
from xpir.precision.diagnosis import table
from xpir.precision.metrics import METRIC_NAMES, Metric
from xpir.precision.report import comparison, tuned_summary
from xpir.precision.tuning import DTYPES
from xpir.tools import inputs, outputs
from xpir.tools.common import command_parser, run_command

OVER_BUDGET = 3
"""The exit status if nothing meets the budget; 1 is bad input, and 2 a bad command line."""
_FLOAT8_OPSET = 21
"""In an earlier one, float8 is written as float32 arithmetic."""


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "xpir-tune", "Says why a model breaks in low precision, and fixes it to an error budget."
    )
    add = parser.add_argument
    add("input", nargs="?", help="a model file or folder in any format")
    inputs.add_flags(parser, "real samples")
    add("--dtype", choices=DTYPES, default="float16", help="(default float16)")
    add("--budget", type=float, metavar="B", help="the largest error (default 0.01)")
    add(
        "--metric",
        metavar="NAME",
        help=f"{listing(METRIC_NAMES)}, or a function of a --load file (default l2, the relative "
        "L2 error)",
    )
    add(
        "--aggregate",
        choices=["worst", "mean"],
        help="which error of the samples the budget bounds (default worst; for 8 bits, mean)",
    )
    outputs.add_save_flags(parser)
    add(
        "--recipe",
        type=Path,
        metavar="R.json",
        help="save the choice, for auto-cast{recipe=...}, or for 8 bits quantize{recipe=...}",
    )
    add("--report", type=Path, metavar="R.html", help="save a report")
    add("--diagnose", action="store_true", help="do not tune; print what happens to each op")
    add("--json", type=Path, metavar="D.json", help="save the diagnosis as JSON")
    return parser


def _check(args: argparse.Namespace, passes: Sequence[ModulePass], model: Path) -> None:
    """Finds what would fail only after the search."""
    if not args.inputs:
        raise XpirError("there are no samples; give real inputs with --inputs FOLDER or X.npz...")
    if args.diagnose and (args.output or args.recipe):
        raise XpirError("--diagnose does not tune; leave out -o and --recipe")
    if args.dtype in ENCODINGS and (args.diagnose or args.json):
        raise XpirError(
            f"--diagnose and --json are for 16 bits; for {args.dtype}, --report shows what each "
            "layer that stays in float32 would cost"
        )
    if args.dtype == "float8_e4m3" and args.output and args.output.suffix == ".onnx":
        args.opset = args.opset or _FLOAT8_OPSET
    options = outputs.save_options(args)
    saved = []
    if args.output:
        registry.format_to_write(args.output, options)
        saved = [args.output, folder.own_weights(args.output)]
    texts = [args.recipe, args.report, args.json]
    outputs.guard(passes, [model, folder.combined_weights(model)], texts, saved)
    for path in filter(None, [*saved, *texts]):
        if not path.parent.is_dir() or path.is_dir():
            raise XpirError(f"cannot write {path}; name a file in a folder that exists")


def _metric(name: str | None) -> str | Metric | None:
    """A `--load` file's function goes before a built-in metric of its name."""
    functions = plugins.loaded_functions()
    if name is None or (name in METRIC_NAMES and name not in functions):
        return name
    if name not in functions:
        raise XpirError(
            f"there is no metric '{name}'{suggestion(name, [*METRIC_NAMES, *functions])}; choose "
            f"from {listing(METRIC_NAMES)}, or define it in a file and pass that to --load"
        )

    @functools.wraps(function := functions[name])
    def metric(outputs: Sequence[Array], references: Sequence[Array]) -> float:
        try:
            return float(function(list(outputs), list(references)))
        except Exception as error:
            raise XpirError(
                f"the metric '{name}' failed with {type(error).__name__}: {error}; it must take "
                "the lists (outputs, references) and return a number"
            ) from None

    return metric


def _run(argv: Sequence[str]) -> int:
    args = inputs.parse_args(_parser(), argv)
    passes, model = passes_of(args.passes), folder.find_program(Path(args.input))
    given = inputs.Inputs(args, model, "xpir-tune")
    _check(args, passes, model)
    metric, program = _metric(args.metric), load(model)
    samples = given.samples(program)
    if args.diagnose:
        result = diagnosis = precision.diagnose(
            program,
            samples,
            passes,
            dtype=args.dtype,
            metric=metric,
            aggregate=args.aggregate or "worst",
            budget=args.budget,
        )
        lines, texts = [str(diagnosis)], dict[Path, str]()
    else:
        program = program.apply(passes)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", XpirWarning)  # the verdict says the same
            result = precision.tune(
                program,
                samples,
                dtype=args.dtype,
                budget=0.01 if args.budget is None else args.budget,
                metric=metric,
                aggregate=args.aggregate,
                progress=sys.stderr.isatty(),
            )
        diagnosis, lines = result.diagnosis, _summary(result)
        texts = {args.recipe: str(result.recipe)} if args.recipe else {}
    if args.report:
        texts[args.report] = precision.html_report(
            result, f"{model.resolve().parent.name}/{model.name}", given.applied
        )
    if args.json and diagnosis:
        texts[args.json] = diagnosis.to_json()
    if isinstance(result, precision.Tuned) and args.output:
        result.program.save(args.output, **outputs.save_options(args))
    overwriting.write_beside_models(texts)
    print("\n\n".join(lines))
    return OVER_BUDGET if isinstance(result, precision.Tuned) and not result.meets_budget else 0


def _summary(tuned: precision.Tuned) -> list[str]:
    kept = [f"  {place}: {why}" for island in tuned.islands for place, why in island.items()]
    if len(kept) > 12:
        kept[10:] = [f"  and {len(kept) - 10} more, which --recipe and --report list"]
    return [
        tuned_summary(tuned),
        *(["\n".join(["Kept in float32:", *kept])] if kept else []),
        f"{table(comparison(tuned))}\nTimes come from a cost model of a GPU; --report states it.",
        *([str(tuned.block_lists)] if tuned.block_lists else []),
    ]


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("xpir-tune", _run, argv)
