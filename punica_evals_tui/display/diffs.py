"""Differences between two texts, marked by signs as well as by colour."""

import difflib
import re

from rich.text import Text

from punica_evals_tui.display.text import safe

# difflib is quadratic, and nobody reads a word diff longer than this.
_MOST_WORDS = 600
# Of a long stretch that is the same in both, this many characters are shown at each end.
_CONTEXT = 60


def _words(text: str) -> list[str]:
    return re.findall(r"\s+|\w+(?:['’]\w+)*|[^\w\s]", text[:20_000])[: _MOST_WORDS * 2]


def likeness(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first.split()[:_MOST_WORDS], second.split()[:_MOST_WORDS]).ratio()


def word_diff(old: str, new: str) -> Text:
    before, after = _words(old), _words(new)
    result = Text()
    # With spaces as junk, a rewritten phrase is one change and not one for each word.
    matcher = difflib.SequenceMatcher(str.isspace, before, after, autojunk=False)
    for action, i, j, m, n in matcher.get_opcodes():
        gone, came = safe("".join(before[i:j])), safe("".join(after[m:n]))
        if action == "equal":
            result.append(gone if len(gone) <= 3 * _CONTEXT else f"{gone[:_CONTEXT]} … {gone[-_CONTEXT:]}", "dim")
            continue
        if gone:
            result.append(f"[-{gone}-]", "red")
        if came:
            result.append(f"{{+{came}+}}", "bold green")
    if "".join(before) != old or "".join(after) != new:
        result.append(" ... (only the start is compared)", "italic")
    return result


def _common_start(first: str, second: str) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def changed_lines(old: str, new: str, width: int) -> list[str]:
    """Only the lines that differ, each behind - or +. A long one is cut to where the difference starts."""
    before, after, changed = old.splitlines(), new.splitlines(), []
    for action, i, j, m, n in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if action == "equal":
            continue
        alike = _common_start(before[i], after[m]) if action == "replace" else 0
        for sign, rows in (("-", before[i:j]), ("+", after[m:n])):
            for index, row in enumerate(rows):
                start = alike - width // 4 if index == 0 and alike > width // 2 and len(row) > width else 0
                shown = ("..." if start else "") + row[start:]
                changed.append(f"{sign} {shown if len(shown) <= width else shown[: width - 3] + '...'}")
    return changed or ["  (only line ends differ)"]
