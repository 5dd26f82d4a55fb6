#!/usr/bin/env python3
"""Turns the JSON of yardstick.py into Markdown tables and an SVG chart.

    python3 tools/bench/publish.py results.json --page docs/performance.md --chart docs/performance.svg

In the page, the tables replace what stands between the lines `<!-- yardstick -->` and `<!-- /yardstick -->`. Without
--page they go to standard output. Every row is shown, whether Kiln wins, loses or fails.
"""

import argparse
import json
import math
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

BEGIN, END = "<!-- yardstick -->\n", "<!-- /yardstick -->"
Row = dict[str, Any]


@dataclass
class Family:
    name: str
    rows: list[Row]

    @property
    def speeds(self) -> list[float]:
        return [row["speed"] for row in self.rows if "speed" in row]

    @property
    def mean(self) -> float | None:
        """None if a row has no speed: the mean of the others would flatter."""
        return statistics.geometric_mean(self.speeds) if len(self.speeds) == len(self.rows) else None

    @property
    def peers(self) -> str:
        """Their names, without configurations such as `/2` or `128x256x64/3`."""
        names = (" ".join(w for w in row["peer"].split("/")[0].split() if not w[0].isdigit()) for row in self.rows)
        return ", ".join(dict.fromkeys(names))


def families(rows: list[Row]) -> list[Family]:
    names = dict.fromkeys(row["family"] for row in rows)
    return [Family(name, [row for row in rows if row["family"] == name]) for name in names]


def table(header: list[str], rows: list[list[str]], text_columns: int) -> str:
    rule = ["---" if column < text_columns else "---:" for column in range(len(header))]
    return "".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |\n" for row in [header, rule, *rows])


def markdown(device: str, rows: list[Row]) -> str:
    summary = [
        [f.name, f.peers, *([f"{f.mean:.2f}", f"{min(f.speeds):.2f}"] if f.mean else ["incomplete", ""])]
        for f in families(rows)
    ]
    details = []
    for row in rows:
        ours = ["", "", "wrong" if row.get("fault", "").startswith("WRONG") else "failed"]
        if "speed" in row:
            tflops = row["peer_tflops"] * row["speed"]
            ours = [f"{row['kiln_us']:.1f}", f"{tflops:.0f}" if tflops else "", f"{row['speed']:.2f}"]
        details.append([row["family"], row["case"], row["peer"], f"{row['peer_us']:.1f}", *ours])
    return "\n".join(
        [
            f"Measured on an {device}. Speed is the best peer's time over Kiln's: above 1, Kiln is ahead.\n",
            table(["Family", "Peer", "Geometric mean", "Worst row"], summary, 2),
            table(["Family", "Case", "Best peer", "Peer, µs", "Kiln, µs", "Kiln, TFLOP/s", "Speed"], details, 3),
        ]
    )


def chart(device: str, rows: list[Row]) -> str:
    """A bar from 1 to each family's geometric mean and a dot for each row, on a logarithmic axis."""
    left, right, top, step = 270, 700, 76, 24
    groups = families(rows)
    bottom = top + step * len(groups)
    logs = [math.log2(speed) for family in groups for speed in family.speeds]
    low, high = math.floor(min([-1.0, *logs])), math.ceil(max([1.0, *logs]))

    def x(speed: float) -> float:
        return round(left + (math.log2(speed) - low) / (high - low) * (right - left), 1)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'

    dim = 'fill="#626c77"'
    parts = [
        f'<rect width="790" height="{bottom + 12}" rx="6" fill="#fff"/>',
        text(16, 24, f"Kiln's speed over its best peer, on an {device}", 'font-size="15" font-weight="bold"'),
        text(16, 43, "Bars and numbers are geometric means; dots are single cases. Right of 1, Kiln is ahead.", dim),
    ]
    for power in range(low, high + 1):
        at, colour = x(2.0**power), "#d8dce1" if power else "#1d232a"
        parts.append(f'<path d="M{at} {top - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(at, top - 9, f"{2.0**power:g}", f'{dim} text-anchor="middle"'))
    for index, family in enumerate(groups):
        y = top + step * index + step / 2
        parts += [text(16, y + 4, family.name), text(116, y + 4, family.peers, dim)]
        if mean := family.mean:
            start, end = sorted((x(1), x(mean)))
            colour = "#f59e5b" if mean >= 1 else "#aab4bf"
            parts.append(f'<rect x="{start}" y="{y - 8}" width="{end - start:.1f}" height="16" fill="{colour}"/>')
        parts += [f'<circle cx="{x(speed)}" cy="{y}" r="2.5" fill-opacity=".7"/>' for speed in family.speeds]
        parts.append(text(right + 74, y + 4, f"{mean:.2f}" if mean else "incomplete", 'text-anchor="end"'))
    size = f'width="790" height="{bottom + 12}" viewBox="0 0 790 {bottom + 12}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1d232a">'
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--page", type=Path)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    tables = markdown(results["device"], results["rows"])
    if options.page:
        before, _, rest = options.page.read_text(encoding="utf-8").partition(BEGIN)
        if END not in rest:
            parser.error(f"{options.page} lacks the lines {BEGIN.strip()} and {END}")
        options.page.write_text(f"{before}{BEGIN}{tables}\n{rest[rest.index(END) :]}", encoding="utf-8")
    else:
        print(tables, end="")
    if options.chart:
        options.chart.write_text(chart(results["device"], results["rows"]), encoding="utf-8")


if __name__ == "__main__":
    main()
