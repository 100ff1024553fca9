"""Draw the output of compare.py as an SVG bar chart: `python chart.py < results.txt > chart.svg`"""

import re
import sys

ROW, LEFT, UNIT = 22, 150, 130  # pixels: of a bar's row, of the labels, and of a ratio of 1


def chart(leads: list[tuple[str, float]]) -> str:
    width = LEFT + UNIT * max(lead for _, lead in leads) + 60
    bottom = ROW * len(leads) + 8
    parts = [f'<rect width="{width:.0f}" height="{bottom + 24}" fill="white"/>']
    for number, (name, lead) in enumerate(leads):
        y, end = 8 + ROW * number, LEFT + UNIT * lead
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{UNIT * lead:.0f}" height="16" fill="#4c8bc9"/>',
            f'<text x="{end + 6:.0f}" y="{y + 13}">{lead:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{LEFT + UNIT} 4V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + UNIT}" y="{bottom + 16}" text-anchor="middle">the faster peer</text>',
    ]
    size = f'width="{width:.0f}" height="{bottom + 24}"'
    header = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([header, *parts, "</svg>"])


if __name__ == "__main__":
    found = re.findall(r"^(\S+) +([\d.]+)x$", sys.stdin.read(), re.MULTILINE)
    print(chart(sorted(((name, float(lead)) for name, lead in found), key=lambda row: -row[1])))
