#!/usr/bin/env python3
"""Draws rate against latency as SVG, from the matrix and cpu sections that figures.py wrote."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from rig.programs import Record

WIDTH, HEIGHT = 720, 440
LEFT, RIGHT, TOP, BOTTOM = 64, 684, 76, 392
# Told apart with any colour vision.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]


@dataclass(frozen=True)
class Axis:
    """Logarithmic, from `start` to `end` in pixels."""

    ticks: list[float]
    start: float
    end: float

    @staticmethod
    def around(values: list[float], start: float, end: float) -> "Axis":
        steps = [digit * 10.0**power for power in range(-5, 10) for digit in (1, 2, 5)]
        low = max(step for step in steps if step < min(values))
        high = min(step for step in steps if step > max(values))
        return Axis([step for step in steps if low <= step <= high], start, end)

    def __call__(self, value: float) -> float:
        part = math.log(value / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])
        return round(self.start + part * (self.end - self.start), 1)


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def short(number: float) -> str:
    for unit, suffix in ((1e6, " M"), (1e3, " k")):
        if number >= unit:
            return f"{number / unit:g}{suffix}"
    return f"{number:g}"


def frame(x: Axis, y: Axis) -> Iterator[str]:
    grid = [f"M{x(tick)} {TOP}V{BOTTOM}" for tick in x.ticks]
    grid += [f"M{LEFT} {y(tick)}H{RIGHT}" for tick in y.ticks]
    yield f'<path d="{"".join(grid)}" stroke="#e4e4e4"/>'
    yield from (text(x(tick), BOTTOM + 16, short(tick)) for tick in x.ticks)
    yield from (text(LEFT - 6, y(tick) + 4, short(tick), "end") for tick in y.ticks)
    yield text((LEFT + RIGHT) / 2, BOTTOM + 38, "signatures a second")
    yield text(-(TOP + BOTTOM) / 2, 18, "latency, ms", style='transform="rotate(-90)"')


def series(x: Axis, y: Axis, device: list[Record], cpu: list[Record], colour: str) -> Iterator[str]:
    for latency, style in (("p50_ms", 'stroke-width="2"'), ("p99_ms", 'stroke-dasharray="3 3"')):
        points = " ".join(f"{x(row['always'])},{y(row[latency])}" for row in device)
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" {style}/>'
    for row in device:
        across, down = x(row["always"]), y(row["p50_ms"])
        yield f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>'
        yield text(across + 4, down + 13, str(row["concurrency"]), "start", 'font-size="10"')
    for row in cpu:
        corner = f'x="{x(row["rate"]) - 4:g}" y="{y(row["p50_ms"]) - 4:g}"'
        yield f'<rect {corner} width="8" height="8" fill="none" stroke="{colour}"/>'


def draw(results: Record) -> Iterator[str]:
    sections = results["sections"]
    device = [row for row in sections.get("matrix", []) if "error" not in row]
    cpu = [row for row in sections.get("cpu", []) if "error" not in row]
    if not device:
        raise ValueError("it has no figures from the matrix section")
    x = Axis.around([row["always"] for row in device] + [row["rate"] for row in cpu], LEFT, RIGHT)
    latencies = [row["p50_ms"] for row in device + cpu] + [row["p99_ms"] for row in device]
    y = Axis.around(latencies, BOTTOM, TOP)
    hardware = results["hardware"]["matrix"]
    title = f"RSA signing on {hardware['device']}"

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        'role="img" font-family="sans-serif" font-size="12" fill="#222">'
    )
    yield f"<title>{escape(title)}: rate against latency</title>"
    yield f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>'
    yield text(LEFT, 22, title, "start", 'font-size="15" font-weight="bold"')
    yield text(LEFT, 44, "Solid: median, by operations at once. Dashed: 99th percentile.", "start")
    if cpu:
        host = results["hardware"]["cpu"]
        cores = f"one core and {host['cores']} cores of {host['cpu']}"
        yield text(LEFT, 62, f"Squares: OpenSSL alone on {cores}.", "start")
    yield from frame(x, y)
    for index, bits in enumerate(sorted({row["bits"] for row in device})):
        colour = COLOURS[index % len(COLOURS)]
        ours, theirs = ([row for row in rows if row["bits"] == bits] for rows in (device, cpu))
        yield from series(x, y, sorted(ours, key=lambda row: row["concurrency"]), theirs, colour)
        style = f'fill="{colour}" font-weight="bold"'
        yield text(LEFT + 8 + 80 * index, TOP + 16, f"RSA-{bits}", "start", style)
    yield "</svg>\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    try:
        options.svg.write_text("\n".join(draw(json.loads(options.figures.read_text()))))
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"plot.py: cannot draw {options.figures}: {error}")


if __name__ == "__main__":
    main()
