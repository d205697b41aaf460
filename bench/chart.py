"""Draws each model's ratio to the faster peer as an SVG bar chart."""

from html import escape

from bench.race import Result
from bench.report import thread_count

COLOURS = ["#2563eb", "#f59e0b", "#16a34a", "#9333ea"]
LEFT, WIDTH, TOP, BAR, GAP = 230, 460, 56, 12, 10


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: int) -> str:
    fill = COLOURS[colour % len(COLOURS)]
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 1}" fill="{fill}"/>'


def as_chart(results: list[Result], thread_counts: list[int]) -> str:
    rows = {
        result.case.title: [result.heats[threads].speedup() or 0.0 for threads in thread_counts]
        for result in results
        if result.passed()
    }
    scale = WIDTH / max([1.0, *(ratio for ratios in rows.values() for ratio in ratios)])
    pitch = BAR * len(thread_counts) + GAP
    bottom = TOP + pitch * len(rows)
    shapes = [text(LEFT, 18, "Speed as a multiple of the faster peer's")]
    for index, threads in enumerate(thread_counts):
        x = LEFT + 100 * index
        shapes += [bar(x, 30, BAR, index), text(x + BAR + 5, 40, thread_count(threads))]
    for row, (title, ratios) in enumerate(rows.items()):
        top = TOP + row * pitch
        shapes.append(text(LEFT - 8, top + (pitch - GAP) / 2 + 4, title, "end"))
        for index, ratio in enumerate(ratios):
            y = top + index * BAR
            shapes += [
                bar(LEFT, y, ratio * scale, index),
                text(LEFT + ratio * scale + 4, y + 10, f"{ratio:.2f}"),
            ]
    level = LEFT + scale
    shapes.append(f'<path d="M{level:.0f} {TOP - 6}V{bottom}" stroke="#111" stroke-dasharray="3 3"/>')
    shapes.append(text(level, bottom + 14, "1.0", "middle"))
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>"])
