"""The report's charts, as SVG elements: a mark for each op, on a logarithmic scale."""

import math
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

from xpir.dialects.core.types import LOW_FLOATS
from xpir.precision.diagnosis import OpRecord
from xpir.precision.limits import Limits

_WIDTH, _HEIGHT = 960, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 850, 26, 270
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
        self, parent: Element, label: str, names: Sequence[str], shown: Iterable[float]
    ) -> None:
        """The scale takes in the values `shown`; any beyond it are drawn at its ends."""
        self.svg = add(
            parent, "svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label
        )
        self.step = (_RIGHT - _LEFT) / max(len(names), 1)
        self._columns = {name: index for index, name in enumerate(names)}
        decades = [math.log10(value) for value in shown if 0 < value < math.inf]
        self._low, self._high = math.floor(min(decades)), math.floor(max(decades)) + 1
        for decade in range(self._low, self._high + 1, math.ceil((self._high - self._low) / 8)):
            y = self.y(10.0**decade)
            add(self.svg, "line", css="grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
            add(self.svg, "text", f"1e{decade}", x=_LEFT - 8, y=y + 4, text_anchor="end")
        caption = f"{len(names)} ops, in program order"
        add(self.svg, "text", caption, x=(_LEFT + _RIGHT) / 2, y=_BOTTOM + 22, text_anchor="middle")

    def x(self, op: OpRecord) -> float:
        return _LEFT + self.step * (self._columns[op.place.name] + 0.5)

    def y(self, value: float) -> float:
        if math.isinf(value):
            return _TOP - 14.0
        decade = min(max(math.log10(max(value, 1e-300)), self._low), self._high)
        return _BOTTOM - (_BOTTOM - _TOP) * (decade - self._low) / (self._high - self._low)

    def level(self, value: float, label: str) -> None:
        y = self.y(value)
        add(self.svg, "line", css="limit", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        add(self.svg, "text", label, x=_RIGHT + 6, y=y + 4)

    def column(self, op: OpRecord, css: str, top: float, bottom: float, fill: float) -> Element:
        width = self.step * fill
        box = {"x": self.x(op) - width / 2, "y": top, "height": max(bottom - top, 2.0)}
        return add(self.svg, "rect", "", css, width=f"{width:.2f}", **box)


def error_chart(
    parent: Element, series: Mapping[str, Sequence[OpRecord]], budget: float | None
) -> None:
    """`series` goes by CSS class. The float32 ops of the one called `tuned` are shaded."""
    every = [op for ops in series.values() for op in ops]
    names = list(dict.fromkeys(op.place.name for op in every))
    shown = [min(max(op.error, 1e-8), 1e4) for op in every if 0 < op.error < math.inf]
    chart = _Chart(parent, "Error along the graph", names, [*shown, budget or 1e-3])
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
    chart = _Chart(parent, "Value ranges", [op.place.name for op in ops], shown)
    for op in ops:
        css = "low" if op.dtype in LOW_FLOATS else "wide"
        css = "beyond" if css == "low" and op.overflow else css
        bar = chart.column(op, css, chart.y(op.largest), chart.y(op.least), 0.7)
        shares = "".join(f", {share:.2%} {name}" for name, share in op.shares().items() if share)
        add(bar, "title", f"{op.place}: {op.least:.2g} to {op.largest:.3g}{shares}")
    for value, label in levels.items():
        chart.level(value, label)
