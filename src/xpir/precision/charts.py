"""The report's charts, as SVG elements."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

from xpir.dialects.core.types import LOW_FLOATS
from xpir.precision.diagnosis import OpRecord
from xpir.precision.limits import Limits

_WIDTH, _HEIGHT = 960, 312
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 840, 26, 270
_LINE, _LABEL_WIDTH = 14, 100
_MOST_DECADES = 24


def add(parent: Element, tag: str, text: str = "", css: str = "", **attributes: object) -> Element:
    """A child element. Whatever `text` holds stays text."""
    stated = {"class": css} if css else {}
    for name, value in attributes.items():
        stated[name.replace("_", "-")] = f"{value:.1f}" if isinstance(value, float) else str(value)
    child = SubElement(parent, tag, stated)
    child.text = text
    return child


class _Chart:
    def __init__(
        self, parent: Element, label: str, caption: str, shown: Iterable[float], log: bool = True
    ) -> None:
        """The scale takes in the values `shown`; any beyond it are drawn at its ends."""
        self.svg = add(
            parent, "svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label
        )
        self._log, values = log, [value for value in shown if 0 < value < math.inf]
        if log:
            self._low = math.floor(math.log10(min(values)))
            self._high = math.floor(math.log10(max(values))) + 1
            decades = range(self._low, self._high + 1, math.ceil((self._high - self._low) / 8))
            ticks = {10.0**decade: f"1e{decade}" for decade in decades}
        else:
            unit = 10.0 ** math.floor(math.log10(max(values) / 5))
            step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * 5 >= max(values))
            count = math.ceil(max(values) / step)
            self._low, self._high = 0, step * count
            ticks = {step * n: f"{step * n:.3g}" for n in range(count + 1)}
        for value, text in ticks.items():
            y = self.y(value)
            add(self.svg, "line", css="grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
            add(self.svg, "text", text, x=_LEFT - 8, y=y + 4, text_anchor="end")
        self.below((_LEFT + _RIGHT) / 2, caption, row=1)
        self._labels: list[float] = []

    def y(self, value: float) -> float:
        if math.isinf(value):
            return _TOP - 14.0
        scaled = math.log10(max(value, 1e-300)) if self._log else value
        share = (scaled - self._low) / (self._high - self._low)
        return _BOTTOM - (_BOTTOM - _TOP) * min(max(share, 0.0), 1.0)

    def below(self, x: float, text: str, row: int = 0) -> None:
        add(self.svg, "text", text, x=x, y=_BOTTOM + 17 + 17 * row, text_anchor="middle")

    def level(self, value: float, label: str) -> None:
        """A line, labelled in the right margin below any label that is in the way."""
        y = self.y(value)
        add(self.svg, "line", css="limit", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        for taken in sorted(self._labels):
            y = taken + _LINE if abs(y - taken) < _LINE else y
        self._labels.append(y)
        add(self.svg, "text", label, x=_RIGHT + 10, y=y + 4)

    def bar(self, x: float, width: float, top: float, bottom: float, css: str) -> Element:
        box = {"x": x - width / 2, "y": min(top, bottom - 2.0), "height": max(bottom - top, 2.0)}
        return add(self.svg, "rect", "", css, width=f"{width:.2f}", **box)


class _OpChart(_Chart):
    """A column for each op."""

    def __init__(
        self, parent: Element, label: str, names: Sequence[str], shown: Iterable[float]
    ) -> None:
        super().__init__(parent, label, f"{len(names)} ops, in program order", shown)
        self.step = (_RIGHT - _LEFT) / max(len(names), 1)
        self._columns = {name: index for index, name in enumerate(names)}

    def x(self, op: OpRecord) -> float:
        return _LEFT + self.step * (self._columns[op.place.name] + 0.5)

    def column(self, op: OpRecord, css: str, top: float, bottom: float, fill: float) -> Element:
        return self.bar(self.x(op), self.step * fill, top, bottom, css)


def sample_chart(parent: Element, ranked: Sequence[tuple[str, float]], budget: float) -> None:
    """A bar for each sample's name and error."""
    errors = [error for _, error in ranked]
    caption = f"{len(ranked)} sample{'s' * (len(ranked) > 1)}, worst first"
    shown = [budget, *(max(error, budget / 1e5) for error in errors)]
    log = 0 < statistics.median(errors) < max(shown) / 30  # most bars would be too low
    chart = _Chart(parent, "Error of each sample", caption, shown, log)
    step = (_RIGHT - _LEFT) / max(len(ranked), 12)
    for index, (name, error) in enumerate(ranked):
        css, width = "beyond" if error > budget else "tuned", step * (0.8 if step > 4 else 1)
        bar = chart.bar(_LEFT + step * (index + 0.5), width, chart.y(error), _BOTTOM, css)
        add(bar, "title", f"{name}: {error:.2g}")
    chart.level(budget, f"budget {budget:g}")
    if math.isinf(mean := sum(errors) / len(errors)):
        chart.level(mean, "inf or NaN")
    elif len(errors) > 1:
        chart.level(mean, f"mean {mean:.2g}")


Trial = tuple[float, float]
"""A share of the compute in low precision, and the error with it."""


def frontier(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that no other beats in both, from the least share up."""
    best: list[Trial] = []
    for share, error in sorted(trials, key=lambda trial: (-trial[0], trial[1])):
        if share > 0 and error < (best[-1][1] if best else math.inf):
            best.append((share, error))
    return best[::-1]


def trade_chart(
    parent: Element, trials: Sequence[Trial], named: Mapping[str, Trial], budget: float, dtype: str
) -> None:
    """`named` are the alternatives, of which the one called `tuned` stands out."""
    best = frontier([*trials, named["tuned"]])
    errors = [error for _, error in [*best, *named.values()]]
    shown = [
        min(max(error, budget / 1e3), budget * 1e3) for error in errors if 0 < error < math.inf
    ]
    log = min(errors) > 0  # a metric that counts answers is often 0
    caption = f"share of the compute in {dtype}"
    chart = _Chart(parent, "Error against low-precision compute", caption, [*shown, budget], log)

    def x(share: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * share

    def dot(trial: Trial, css: str, radius: float, name: str) -> None:
        mark = add(chart.svg, "circle", "", css, cx=x(trial[0]), cy=chart.y(trial[1]), r=radius)
        add(mark, "title", f"{name}: {trial[0]:.1%} in {dtype}, an error of {trial[1]:.2g}")

    for tenth in range(0, 11, 2):
        chart.below(x(tenth / 10), f"{tenth / 10:.0%}")
    if any(math.isinf(error) for _, error in [*trials, *named.values()]):
        chart.level(math.inf, "inf or NaN")
    chart.level(budget, f"budget {budget:g}")
    points = " ".join(f"{x(share):.1f},{chart.y(error):.1f}" for share, error in best)
    add(chart.svg, "polyline", css="tuned", points=points)
    for trial in (trial for trial in trials if trial[0] > 0):
        dot(trial, "tuned" if trial in best else "trial", 3.0, "a trial")
    labels: list[tuple[float, float]] = []
    for name, trial in sorted(named.items(), key=lambda item: item[1][1]):
        css = "tuned" if name == "tuned" else "wide"
        dot(trial, f"{css} fault", 6.0 if name == "tuned" else 4.0, name)
        left, y = x(trial[0]) - 7, chart.y(trial[1]) - 6
        for other_left, other_y in sorted(labels, key=lambda label: -label[1]):
            if abs(left - other_left) < _LABEL_WIDTH and abs(y - other_y) < _LINE:
                y = other_y - _LINE
        labels.append((left, y))
        add(chart.svg, "text", name, css, x=left, y=y, text_anchor="end")


def error_chart(
    parent: Element, series: Mapping[str, Sequence[OpRecord]], budget: float | None
) -> None:
    """`series` goes by CSS class. The float32 ops of the one called `tuned` are shaded."""
    every = [op for ops in series.values() for op in ops]
    names = list(dict.fromkeys(op.place.name for op in every))
    shown = [min(max(op.error, 1e-8), 1e4) for op in every if 0 < op.error < math.inf]
    chart = _OpChart(parent, "Error along the graph", names, [*shown, budget or 1e-3])
    for op in series.get("tuned", ()):
        if op.dtype == "float32":
            chart.column(op, "island", float(_TOP), float(_BOTTOM), 1)
    if any(math.isinf(op.error) for op in every):
        chart.level(math.inf, "inf or NaN")
    if budget:
        chart.level(budget, f"budget {budget:g}")
    for css, ops in series.items():
        drawn = [op for op in ops if op.error]
        points = " ".join(f"{chart.x(op):.1f},{chart.y(op.error):.1f}" for op in drawn)
        add(chart.svg, "polyline", css=css, points=points)
        for op in drawn:
            radius = 6.0 if op.cause else min(chart.step / 3 + 0.5, 3.0)
            style = f"{css} fault" if op.cause else css
            dot = add(
                chart.svg, "circle", "", style, cx=chart.x(op), cy=chart.y(op.error), r=radius
            )
            add(
                dot,
                "title",
                f"{op.place}: {op.error:.2g}" + (f", {op.cause.text}" if op.cause else ""),
            )


def range_chart(parent: Element, ops: Sequence[OpRecord], limits: Limits) -> None:
    ops = [op for op in ops if op.largest]
    levels = {limits.largest: "largest", limits.least_normal: "least normal", limits.least: "least"}
    if limits.least_normal < 10.0**-_MOST_DECADES:  # too far off for the lines to tell apart
        del levels[limits.least]
    floor = limits.least / 1e6
    shown = [*levels, *(op.largest for op in ops), *(max(op.least, floor) for op in ops)]
    chart = _OpChart(parent, "Value ranges", [op.place.name for op in ops], shown)
    for op in ops:
        css = "low" if op.dtype in LOW_FLOATS else "wide"
        css = "beyond" if css == "low" and op.overflow else css
        bar = chart.column(op, css, chart.y(op.largest), chart.y(op.least), 0.7)
        shares = "".join(f", {share:.2%} {name}" for name, share in op.shares().items() if share)
        add(bar, "title", f"{op.place}: {op.least:.2g} to {op.largest:.3g}{shares}")
    for value, label in levels.items():
        chart.level(value, label)
