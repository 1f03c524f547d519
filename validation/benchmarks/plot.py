"""Draws cost against ranks as SVG, on logarithmic axes."""

from __future__ import annotations

import math
from html import escape

# The points of each curve: ranks, seconds and megabytes.
Curves = dict[str, list[tuple[float, float, float]]]

COLOURS = ["#332288", "#117733", "#cc6677", "#aa4499"]
WIDTH, HEIGHT, LEFT, TOP = 330, 250, 70, 34


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def decades(values: list[float]) -> range:
    low = math.floor(math.log10(min(values)))
    return range(low, max(math.ceil(math.log10(max(values))), low + 1) + 1)


def short(power: int) -> str:
    return f"{10 ** (power % 3)}{['', 'k', 'M'][power // 3]}"


def panel(curves: Curves, column: int, title: str, left: float) -> list[str]:
    points = [point for curve in curves.values() for point in curve]
    across, up = decades([point[0] for point in points]), decades([point[column] for point in points])

    def x(power: float) -> float:
        return left + WIDTH * (power - across[0]) / (across[-1] - across[0])

    def y(power: float) -> float:
        return TOP + HEIGHT * (up[-1] - power) / (up[-1] - up[0])

    grid = [f"M{x(power):.1f} {TOP}v{HEIGHT}" for power in across] + [f"M{left} {y(power):.1f}h{WIDTH}" for power in up]
    parts = [f'<path d="{"".join(grid)}" stroke="#ddd"/>', text(left + WIDTH / 2, TOP - 14, title)]
    parts += [text(x(power), TOP + HEIGHT + 18, short(power)) for power in across]
    parts += [text(left - 8, y(power) + 4, f"{10.0**power:,g}", "end") for power in up]
    parts.append(text(left + WIDTH / 2, TOP + HEIGHT + 36, "ranks"))
    for curve, colour in zip(curves.values(), COLOURS, strict=False):
        places = [(x(math.log10(point[0])), y(math.log10(point[column]))) for point in curve]
        line = " ".join(f"{a:.1f},{b:.1f}" for a, b in places)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{a:.1f}" cy="{b:.1f}" r="3" fill="{colour}"/>' for a, b in places]
    return parts


def svg(curves: Curves) -> str:
    width, height = 2 * (LEFT + WIDTH) + 24, TOP + HEIGHT + 76
    parts = panel(curves, 1, "Host time (s)", LEFT) + panel(curves, 2, "Peak memory (MB)", 2 * LEFT + WIDTH)
    for index, (name, colour) in enumerate(zip(curves, COLOURS, strict=False)):
        parts.append(text(LEFT + 190 * index, height - 14, f"● {name}", "start", colour))
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        '<title>Host time and memory against ranks</title><rect width="100%" height="100%" fill="#fff"/>',
        *parts,
        "</svg>\n",
    ])
