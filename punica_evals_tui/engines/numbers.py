"""Reading the last number of an answer, in plain text, LaTeX or any script's digits."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Context, Decimal, Inexact

_THIN_SPACE = "\u202f"
_CHARACTERS = str.maketrans(
    dict.fromkeys("−–‒‐‑﹣－", "-")
    | dict.fromkeys("٫．", ".")
    | dict.fromkeys("⁄∕／", "/")
    | dict.fromkeys("\u00a0\u2007\u2009\u200a", _THIN_SPACE)
    | dict.fromkeys("\u061c\u200b\u200e\u200f\u2060\u2066\u2067\u2068\u2069\ufeff", "")
    | {"٬": ",", "’": "'", "％": "%"}
)


def _plain_digits(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_CHARACTERS)


def _fraction(match: re.Match[str], text: str) -> str:
    """Set apart from a whole number before it, so that 2½ becomes `2 1/2`."""
    follows_digit = match.string[match.start() - 1 : match.start()].isdecimal()
    return f" {text}" if follows_digit else text


_LATEX_PART = r"\s*+(?:\{\s*+(-?[\d.,]++)\s*+\}|(\d))"
# Applied in order, they leave every number in the notation that _NUMBER reads.
_REWRITES: list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (re.compile(r"(?<=[０-９])，(?=[０-９]{3})"), ","),
    (re.compile(r"[¼-¾⅐-⅞]|[⁰¹²³⁴-⁹]{1,9}+/[₀-₉]++"), lambda m: _fraction(m, _plain_digits(m[0]))),
    (re.compile(r"⁻?[⁰¹²³⁴-⁹]++"), lambda m: f"^{_plain_digits(m[0])} "),
    (re.compile(r"<sup>(-?\d++)</sup>"), r"^\1 "),
    (re.compile(r"(?:\\[a-z]++)?\{([-,.])\}|\\([$%])|\\!"), r"\1\2"),
    (re.compile(r"\\[,;: ]|\\thinspace ?"), _THIN_SPACE),
    (
        re.compile(rf"\\[dtc]?frac{_LATEX_PART}{_LATEX_PART}"),
        lambda m: _fraction(m, f"{m[1] or m[2]}/{m[3] or m[4]}"),
    ),
    (re.compile(r"\\[dtc]?frac\{([^{}]*+)\}\{([^{}]*+)\}"), r" \1÷\2 "),
    (re.compile(r"\\(?:times|cdot)(?![a-z])"), "×"),
    (re.compile(r"\\binom\{([^{}]*+)\}\{([^{}]*+)\}"), r" \1÷\2 "),
    (re.compile(r"\\sqrt"), "√"),
    (re.compile(r"\\(?:[gl]eq?|[gl]t|neq?)(?![a-z])"), "≠"),
    (re.compile(r"\\(?:pm|mp)(?![a-z])"), "±"),
    (re.compile(r"\\pi(?![a-z])"), "π"),
    (re.compile(r"\\div(?![a-z])"), "÷"),
    (re.compile(r"\\(sin|cos|tan|log|ln|exp)(?![a-z])"), r" \1"),
    (re.compile(r"\\[A-Za-z]++(\{)?"), lambda m: m[1] or " "),
]

_UNSIGNED = rf"""(?:
      \d{{1,3}} (?:,\d{{3}}(?!\d))++ (?:\.\d++)?                              # 1,250.5
    | \d{{1,2}} (?:,\d\d(?=,)){{1,6}} ,\d{{3}}(?!\d) (?:\.\d++)?              # 1,25,000
    | \d{{1,3}} (?:['_{_THIN_SPACE}]\d{{3}}(?!\d))++ (?:[.,]\d++)?             # 1'250.5
    | \d{{1,3}} (?:\ \d{{3}}(?![\d/])){{1,6}} (?:[.,]\d++)?                     # 12 500
    | [1-9]\d{{0,2}} (?:(?:\.\d{{3}}){{1,6}},\d++ | (?:\.\d{{3}}){{2,6}}(?!\.?\d))  # 1.250,5
    | (?<![,(\[])   \d++ ,\d\d?+ (?![,.]?\d)                                  # 2,5, but not a list such as 1,2,3
    | \d++ (?:\.\d++)?
    | (?<![\w.]) \.\d++
)"""
_POWER = r"\^[{(]?\s?[-+]?\d{1,3}(?!\.?\d)[})]?"
# A dash after a digit, a letter or a bracket is a range, a hyphen or a subtraction. Not so after a
# letter of a script that writes no spaces.
_DASH = r"(?:(?<![^\W_]|[)\]%-])|(?<=[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]))-"
# A dash with a space after it is a list's bullet, unless it follows an equals sign.
_MINUS = rf"(?:(?:(?<==)|(?<==\ ))-\ |{_DASH})"
_NUMBER = re.compile(
    rf"""
    (?=[-\d.^_√]) (?:
      # Digits that belong to a name: the powers and indexes in m^2, m2, x_1 and CO2.
      \^[{{(]?-?\d++ | (?<=\b[A-Za-z])_\{{?\d++ | (?:(?<=[\d\ ]m)|(?<=[\d\ ](?:[ckm]m|ft)))[23]\b | (?<=\bCO)2\b
    | (?<=\bH)2(?=O\b)
      # A footnote's mark, unless it stands where a result would: "= [7]", "is [7]".
    | (?: (?<=[\w.,%)\]]\[) | (?<=[\w.,%)\]]\ \[)(?<!\bis\ \[) ) \d\d?\]
    | (?P<minus>{_MINUS} (?:\*\*|\{{)? (?:(?:[A-Z]{{0,2}}\$|[€£¥₹₩₽₺￥])[\ {_THIN_SPACE}]?)?)?
      (?P<number>
          (?<![\d/]) (?:(?P<whole>\d{{1,3}})[\ {_THIN_SPACE}](?=\d\d?/\d\d?(?!\d)))?
          (?P<above>{_UNSIGNED}) / (?P<below>-?{_UNSIGNED}) (?![/\d]|[.,]\d)
        | (?:(?P<factor>\d{{1,9}})\ ?)? √[{{(]? (?P<root>{_UNSIGNED})
        | (?P<digits>{_UNSIGNED})
          (?: (?P<exponent>[eE][-+]?\d{{1,3}}(?!\w)) | \s?[×x*·]\s?10(?P<tens>{_POWER}) | (?P<power>{_POWER}) )?
      )
    )""",
    re.VERBOSE,
)
# These match the text right before a number, and right after it.
_EXPRESSION_BEFORE = re.compile(
    r"""(?: [±∓÷√] \ ? | \+/?- \ ? | √\[\d\]\{                       # ±7, a cube root
      | (?:[≥≤≠]|\b[nxy]\ ?[<>]=?) \ ?                               # x > 7
      | (?:[\d)}π]|\b[a-z]) \ ? [+×·] \ ?                            # 3 + 7
      | (?:[\d)}π]|\b[nxy]) \ (?:[-*/x]|plus|minus|times|or) \          # 3 - 7, where 3-7 is a range
      | (?:\bnot|n['’]t|\bnever) \                                    # "it is not 7"
      | \d[*:.] | (?:[)}π]|\b[xy]) [-/]                               # 3*7, 10:07, x/7
      | \d[万亿億千百] | \b(?:hundred|thousand|million)\ (?:and\ )?     # 1万7, 2 thousand 7
      | \b(?:sin|cos|tan|log|ln|exp|sqrt) (?:_\{?\w+\}?)? \ ? [({]? \ ?
    ) [$€£]? \Z""",
    re.VERBOSE,
)
_EXPRESSION_AFTER = re.compile(
    r"""\ ?[π√÷] | [xyi]\b | \^[{(]?[a-z]                            # 7π, 7x, 7^n
      | (?:\ ?[+×/]\ ?|\ [-*]\ ) (?:π|[nxy]\b)                       # 7 + x
      | \ (?:dozen|tenths|hundredths|thirds|(?:degrees\ )?below\ zero) | \ and\ (?:a|one)[ -](?:half|third|quarter)""",
    re.VERBOSE,
)
_MINUS_IN_WORDS = re.compile(
    r"(?i)(?:\b(?:negative|minus|moins|menos|meno|минус)|[负負]的?|零下|マイナス|마이너스) ?[$€£]?\Z"
)
# Each word's power of ten.
_SCALES = {
    **{"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12},
    **{"k": 3, "m": 6, "mio": 6, "mrd": 9, "milliard": 9, "bn": 9},
    **{"百": 2, "千": 3, "万": 4, "萬": 4, "百万": 6, "千万": 7, "亿": 8, "億": 8},
}
_SCALE = re.compile(
    r"""\ ?((?ai:hundred|thousand|lakh|crore|[mb]illion|trillion|milliard|mio|mrd))(?:s|e|en)?\b | ([kM]|bn)\b
      | \ ?([百千]?万|[百千萬亿億]) (?![克米瓦卡帕分])  # 千克 is a kilogram
    """,
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r",(?:\d\d?|\d{4,})\Z|[.' \u202f]\d{3},\d+\Z")
_NOT_A_DIGIT = re.compile(r"\D")
# Most answers have their number near the end, and reading only that much is quicker.
_TAIL_LENGTHS = (56, 1_000)
# A number that starts this close to where a tail was cut may have lost its beginning.
_MARGIN = 24
# With no traps, 1/0 is infinite and equals nothing that a case can expect.
_EXACT = Context(prec=100, traps=[])


def last_number(text: str) -> Decimal | None:
    """NaN where it is only a part of an expression, such as ±7 or 2π."""
    for length in (*_TAIL_LENGTHS, len(text)):
        found = _last_match(text[-length:])
        if length >= len(text) or (found and found.start() >= _MARGIN):
            break
    if found is None:
        return None
    before, end = found.string[max(0, found.start() - _MARGIN) : found.start()], found.end()
    if _EXPRESSION_BEFORE.search(before) or _EXPRESSION_AFTER.match(found.string, end):
        return Decimal("NaN")
    value = _value(found)
    while scale := _SCALE.match(found.string, end):
        word = scale[1] or scale[2] or scale[3]
        value, end = value.scaleb(_SCALES[word.lower()], _EXACT), scale.end()
    return value.copy_negate() if found["minus"] or _MINUS_IN_WORDS.search(before) else value


def _last_match(text: str) -> re.Match[str] | None:
    if not text.isascii() or "\\" in text or "{" in text or "<sup>" in text:
        text = text.translate(_CHARACTERS)
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    last = None
    for found in _NUMBER.finditer(text):
        last = found if found["number"] else last
    return last


def _value(found: re.Match[str]) -> Decimal:
    if found["digits"] and not (found["tens"] or found["power"]):
        return Decimal(f"{_decimal(found['digits']):f}{found['exponent'] or ''}")
    exact = _EXACT.copy()
    exact.clear_flags()
    if found["above"]:
        value = exact.add(int(found["whole"] or 0), exact.divide(_decimal(found["above"]), _decimal(found["below"])))
    elif found["root"]:
        value = exact.multiply(int(found["factor"] or 1), exact.sqrt(_decimal(found["root"])))
    else:
        base, power = _decimal(found["digits"]), int((found["tens"] or found["power"]).strip("^{}()"))
        value = exact.scaleb(base, power) if found["tens"] else exact.power(base, power)
    # A third has no exact decimal, so it becomes the nearest number that JSON can hold.
    return Decimal(repr(float(value))) if exact.flags[Inexact] else value


def _decimal(written: str) -> Decimal:
    if _DECIMAL_COMMA.search(written):
        whole, _, fraction = written.rpartition(",")
    elif written.count(".") == 1:
        whole, _, fraction = written.partition(".")
    else:
        whole, fraction = written, ""
    sign = "-" if written.startswith("-") else ""
    return Decimal(f"{sign}{_NOT_A_DIGIT.sub('', whole) or 0}.{fraction}")
