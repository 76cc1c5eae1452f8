"""Draws the README's bar chart of speed-ups, as SVG."""

from html import escape

LEFT, TOP, BAR, GAP, SPAN = 70, 58, 16, 12, 470
COLOURS = {"fp32": "#1f6fb2", "bf16": "#d9822b"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(speed_ups: dict[str, dict[str, float]], caption: str) -> str:
    """`speed_ups` has, for each workload, a ratio for each precision."""
    unit = SPAN / max(1, *(ratio for ratios in speed_ups.values() for ratio in ratios.values()))
    parts = [
        text(10, 20, "Training speed on one core, relative to the fastest of JAX and PyTorch"),
        text(10, 38, caption),
    ]
    y = TOP
    for workload, ratios in speed_ups.items():
        parts.append(text(LEFT - 8, y + BAR * len(ratios) / 2 + 4, workload, "end"))
        for precision, ratio in ratios.items():
            size = f'width="{ratio * unit:.0f}" height="{BAR - 2}"'
            parts.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS[precision]}"/>')
            parts.append(text(LEFT + ratio * unit + 6, y + BAR - 4, f"{ratio:.2f}x {precision}"))
            y += BAR
        y += GAP
    parts.append(
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{y - 4}" stroke="#222" stroke-dasharray="3"/>'
    )
    parts.append(text(LEFT + unit, y + 10, "the peer", "middle"))
    frame = f'width="{LEFT + SPAN + 100}" height="{y + 20}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f'<rect {frame} fill="#fff"/>', *parts, "</svg>\n"])
