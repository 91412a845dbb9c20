"""Bar charts as one SVG file."""

_ROW, _LEFT, _WIDTH = 22, 130, 400


def draw(charts):
    parts, y = [], 8
    for title, figures, form in charts:
        y += _ROW
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{title}</text>')
        for index, (tool, value) in enumerate(figures.items()):
            y += _ROW
            length = max(round(value / max(figures.values()) * _WIDTH), 2)
            fill = "#999" if index else "#a82f43"
            parts += [
                f'<text x="16" y="{y}">{tool}</text>',
                f'<rect x="{_LEFT}" y="{y - 13}" width="{length}" height="16" fill="{fill}"/>',
                f'<text x="{_LEFT + length + 8}" y="{y}">{form.format(value)}</text>',
            ]
        y += 12
    size = f'width="{_LEFT + _WIDTH + 90}" height="{y + 6}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="DejaVu Sans, sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
