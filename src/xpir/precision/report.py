"""One HTML page, with no script and nothing to fetch. It is built as a tree, so names stay text."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, tostring

from xpir.inputs.files import file_of, name_of
from xpir.inputs.pictures import thumbnail
from xpir.precision import charts, work
from xpir.precision.charts import add
from xpir.precision.diagnosis import Diagnosis
from xpir.precision.footprint import Footprint, percent
from xpir.precision.limits import limits_of
from xpir.precision.metrics import describe_metric
from xpir.precision.tuned import Tuned
from xpir.precision.watch import printable

_STYLE = """
:root { color-scheme: light dark; --ink: light-dark(#1c2430, #e4e8ee);
  --soft: light-dark(#5a6472, #a0aab8); --line: light-dark(#dde2e8, #39414d);
  --good: light-dark(#17734a, #58c892); --bad: light-dark(#c23a22, #ff8a70);
  --low: light-dark(#2a66c8, #74a8f5); --wide: light-dark(#c98a10, #e8b44c); }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin: 2.2rem 0 .5rem; }
h3 { font-size: 1rem; margin: 1rem 0 .2rem; }
#verdict { border-left: 5px solid var(--bad); padding: .1rem 1rem; background: #8881; }
#verdict.met { border-color: var(--good); } #verdict p { margin: .5rem 0; }
#verdict p:first-child { font-size: 1.1rem; font-weight: 600; }
.scroll, pre { overflow-x: auto; } pre { background: #8881; padding: .8rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: left; }
th, .note { color: var(--soft); font-weight: 400; } summary { cursor: pointer; }
.numbers :is(th, td) { white-space: nowrap; }
.numbers :is(th, td):not(:first-child) { text-align: right; }
.islands table { table-layout: fixed; } .islands th:last-child { width: 55%; }
#alternatives tr:last-child { font-weight: 600; }
svg { width: 100%; min-width: 40rem; }
#trade svg { padding-top: 2rem; overflow: visible; }
svg text { font-size: 12px; fill: var(--soft); }
.grid { stroke: var(--line); } .limit { stroke: var(--soft); stroke-dasharray: 5 4; }
.plain, .beyond { color: var(--bad); } .tuned, .low { color: var(--low); }
.wide, .island { color: var(--wide); } rect, circle { fill: currentColor; }
rect.island { opacity: .2; shape-rendering: crispEdges; }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; }
circle.fault { fill: Canvas; stroke: currentColor; stroke-width: 2.5; }
.key { margin: 0; } .key span { margin-right: 1.2rem; white-space: nowrap; }
svg text[class] { fill: currentColor; stroke: Canvas; stroke-width: 3; paint-order: stroke; }
.trial { color: var(--soft); } circle.trial { opacity: .5; }
.gallery { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr));
  margin: .5rem 0 1rem; }
figure { margin: 0; border: 1px solid var(--line); border-radius: 6px; overflow: hidden; }
figure img { display: block; width: 100%; max-height: 11rem; object-fit: contain;
  background: #8882; }
figcaption { display: flex; justify-content: space-between; gap: 1rem; padding: .3rem .6rem; }
figcaption b { white-space: nowrap; }
"""
_WORST_SHOWN, _THUMBNAIL_SIDE, _MOST_STEPS = 6, 480, 8
_LIMITS = (
    "Each low op is emulated: it computes in float32 and rounds its result, except where Paddle's "
    "GPU kernel is known to compute in half. The order of accumulation and fused kernels are not "
    "modelled, and the emulation has not been compared with a GPU."
)


def html_report(result: Tuned | Diagnosis, title: str = "model", inputs: str = "") -> str:
    """A page on a diagnosis or on a tuning, which works offline. `inputs` describes the samples."""
    tuned = result if isinstance(result, Tuned) else None
    before = result if isinstance(result, Diagnosis) else result.diagnosis
    dtype = result.recipe.dtype if isinstance(result, Tuned) else result.dtype
    heading = f"{printable(title)} in {dtype}"

    page = Element("html", lang="en")
    head, body = add(page, "head"), add(page, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    add(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    add(head, "title", heading)
    add(head, "style", _STYLE)
    add(body, "h1", heading)
    if isinstance(result, Tuned):
        met, summary = result.meets_budget, tuned_summary(result)
    else:
        met, summary = not result.faults, result.verdict()
    verdict = add(body, "section", css="met" * met, id="verdict")
    for line in summary.splitlines():
        add(verdict, "p", line)
    if inputs:
        add(body, "p", inputs, "note")
    if tuned:
        section = _section(body, "alternatives", "Side by side")
        _table(section, comparison(tuned), "numbers")
        add(section, "p", work.COST_MODEL, "note")
        _samples(_section(body, "samples", "Error of each sample"), tuned)
        _trade_off(_section(body, "trade", "What another budget would give"), tuned)
    if before:
        _op_charts(body, before, tuned)
    if tuned:
        _islands(_section(body, "islands", "What stays in float32"), tuned)
    if tuned and tuned.block_lists:
        add(_section(body, "lists", "In Paddle's own tools"), "pre", str(tuned.block_lists))
    if before:
        section = _section(body, "ops", "Every op, before tuning" if tuned else "Every op")
        add(details := add(section, "details"), "summary", f"{len(before.ops)} ops")
        _table(details, before.rows(), "numbers")
        add(body, "p", _LIMITS, "note")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def tuned_summary(tuned: Tuned) -> str:
    """The verdict, and what was wrong before."""
    if not tuned.diagnosis:
        return tuned.verdict()
    before = tuned.diagnosis.verdict(f"With every op in {tuned.recipe.dtype},")
    return f"{tuned.verdict()}\n{before}"


def comparison(tuned: Tuned) -> Sequence[Sequence[str]]:
    """The tuned result beside the usual choices, as rows under a head."""
    dtype, error = tuned.recipe.dtype, "mean error" if tuned.aggregate == "mean" else "error"
    head = ("", error, f"compute in {dtype}", f"ops in {dtype}", "casts", "weights")
    head += ("est. time", "speed-up")
    return [head] + [
        (
            name,
            _error(each.error),
            percent(each.low_compute),
            f"{each.low_ops} of {each.float_ops}",
            str(each.casts),
            _size(each.weight_bytes),
            *_speed(each, tuned.alternatives["float32"]),
        )
        for name, each in tuned.alternatives.items()
    ]


def _error(error: float) -> str:
    return f"{error:.2g}" if math.isfinite(error) else "inf or NaN"


def _speed(footprint: Footprint, wide: Footprint) -> tuple[str, str]:
    if not footprint.seconds:
        return "-", "-"
    return f"{footprint.seconds * 1e3:.3g} ms", f"{wide.seconds / footprint.seconds:.2f}x"


def _samples(section: Element, tuned: Tuned) -> None:
    errors, budget = tuned.footprint.errors, tuned.budget
    order = sorted(range(len(errors)), key=lambda index: -errors[index])
    ranked = [(printable(name_of(tuned.samples, index)), errors[index]) for index in order]
    bounded = "their mean" if tuned.aggregate == "mean" else "the worst"
    note = f"{describe_metric(tuned.metric)} The budget bounds {bounded}."
    add(section, "p", note, "note key")
    charts.sample_chart(add(section, "div", css="scroll"), ranked, budget)
    if any(errors):
        add(section, "h3", "The worst samples")
        gallery = add(section, "div", css="gallery")
        for index, (name, error) in zip(order[:_WORST_SHOWN], ranked, strict=False):
            if not error:
                break
            figure, file = add(gallery, "figure"), file_of(tuned.samples, index)
            if file and file.is_picture:
                data = base64.b64encode(thumbnail(file.path, _THUMBNAIL_SIDE)).decode()
                add(figure, "img", src=f"data:image/jpeg;base64,{data}", alt="")
            add(caption := add(figure, "figcaption"), "span", name)
            add(caption, "b", _error(error), "beyond" if error > budget else "")
    add(details := add(section, "details"), "summary", "Every sample")
    _table(details, [("sample", "error"), *((n, _error(e)) for n, e in ranked)], "numbers")


def _trade_off(section: Element, tuned: Tuned) -> None:
    dtype, trials = tuned.recipe.dtype, tuned.trade_off
    named = {n: (f.low_compute, f.error) for n, f in tuned.alternatives.items() if n != "float32"}
    key = {"tuned": "the best trials", "trial": "other trials", "wide": "usual choices"}
    note = (
        "Each dot is a choice of ops that was run on samples. The tuner leaves headroom for unseen "
        "inputs, so a choice needs a budget above its error."
    )
    _key(section, key, note)
    charts.trade_chart(add(section, "div", css="scroll"), trials, named, tuned.budget, dtype)
    best = charts.frontier([*trials, named["tuned"]])
    if steps := best[:: -math.ceil(len(best) / _MOST_STEPS) or 1][::-1]:
        shares = (f"compute in {dtype}", *(percent(share) for share, _ in steps))
        _table(section, [shares, ("least error", *(_error(e) for _, e in steps))], "numbers")


def _op_charts(body: Element, before: Diagnosis, tuned: Tuned | None) -> None:
    after, dtype = tuned.tuned_diagnosis if tuned else None, before.dtype
    section = _section(body, "errors", "Error along the graph")
    series, key = {"plain": before.ops}, {"plain": f"every op in {dtype}" if tuned else dtype}
    if after:
        series["tuned"] = after.ops
        key |= {"tuned": "tuned", "island": "kept in float32"}
    _key(section, key, "Relative L2 error of each op's result. A ring marks an op that goes wrong.")
    charts.error_chart(add(section, "div", css="scroll"), series, tuned.budget if tuned else None)

    section = _section(body, "ranges", f"Value ranges against the limits of {dtype}")
    key = {"low": dtype, "wide": "float32"} | ({} if tuned else {"beyond": "overflows"})
    _key(section, key, "From the least to the largest magnitude of each op's result.")
    charts.range_chart(add(section, "div", css="scroll"), (after or before).ops, limits_of(dtype))


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def _section(body: Element, id: str, heading: str) -> Element:
    add(section := add(body, "section", id=id), "h2", heading)
    return section


def _key(parent: Element, entries: Mapping[str, str], note: str) -> None:
    add(parent, "p", note, "note key")
    key = add(parent, "p", css="key")
    for css, label in entries.items():
        add(key, "span", f"■ {label}", css)


def _table(parent: Element, rows: Iterable[Sequence[str]], css: str) -> None:
    table = add(add(parent, "div", css=f"scroll {css}"), "table")
    for index, cells in enumerate(rows):
        row = add(table, "tr")
        for cell in cells:
            add(row, "td" if index else "th", cell)


def _islands(section: Element, tuned: Tuned) -> None:
    if not tuned.islands:
        add(section, "p", "Nothing: every float op runs low.")
    for number, island in enumerate(tuned.islands, 1):
        add(section, "h3", f"Island {number}: {len(island)} op{'s' * (len(island) > 1)}")
        rows = [
            (place.name, f"{place.scope} {place.source}".strip(), reason)
            for place, reason in island.items()
        ]
        _table(section, [("op", "where", "why"), *rows], "islands")
