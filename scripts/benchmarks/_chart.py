"""The README's chart: bars of varhold's lead over TensorFlow, on a logarithmic axis."""

import math
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 250, 60, 56, 22
AHEAD, BEHIND, INK, GRID = "#0072b2", "#d55e00", "#222", "#ddd"


def draw(leads: Mapping[str, float], title: str, path: Path) -> None:
    lowest = math.floor(math.log2(min(1, *leads.values())))
    highest = math.ceil(math.log2(max(2, *leads.values())))
    bottom = TOP + ROW * len(leads)
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    svg.attrib.update(viewBox=f"0 0 {WIDTH} {bottom + 12}", width=str(WIDTH))
    svg.set("style", f"font: 13px sans-serif; fill: {INK}")

    def add(tag: str, text: str | None = None, **attributes: float | str) -> None:
        shown = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
            for name, value in attributes.items()
        }
        ElementTree.SubElement(svg, tag, shown).text = text

    def place(lead: float) -> float:
        return LEFT + (math.log2(lead) - lowest) / (highest - lowest) * (WIDTH - LEFT - RIGHT)

    add("title", title)
    add("rect", width="100%", height="100%", fill="white")
    add("text", title, x=12, y=22, font_weight="bold")
    for power in range(lowest, highest + 1):
        x = place(2**power)
        add("line", x1=x, x2=x, y1=TOP - 4, y2=bottom, stroke=GRID if power else INK)
        add("text", f"{2**power:g}x", x=x, y=TOP - 10, text_anchor="middle")
    for row, (label, lead) in enumerate(leads.items()):
        y = TOP + row * ROW
        left, right = sorted([place(1), place(lead)])
        add("text", label, x=LEFT - 10, y=y + 15, text_anchor="end")
        color = AHEAD if lead >= 1 else BEHIND
        add("rect", x=left, y=y + 3, width=right - left, height=ROW - 6, fill=color)
        add("text", f"{lead:.1f}x", x=right + 5, y=y + 15)
    ElementTree.indent(svg)
    path.write_text(ElementTree.tostring(svg, "unicode") + "\n")
