"""Read the numbers of a column. The column as a whole tells whether `1,500` is 1500 or 1.5."""

import re
import unicodedata
from collections.abc import Sequence

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import clip
from punica_evals_tui.datatypes.jsontext import Json, is_number
from punica_evals_tui.importing.table import Table

# A line, and the expected value on it.
Cell = tuple[int, Json]


def _written_with(point: str, groups: str) -> re.Pattern[str]:
    # India groups digits in twos, but for the last three.
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+|[1-9][0-9]?(?:[{groups}][0-9]{{2}})+[{groups}][0-9]{{3}}"
    return re.compile(rf"([-+]?)({grouped}|0|[1-9][0-9]*|(?={point}))(?:{point}([0-9]{{1,17}}))?([eE][-+][0-9]{{2}})?")


_NOTATIONS = {"point": _written_with(r"\.", r",\s'’"), "comma": _written_with(",", r".\s'’")}
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")
_UNIT = re.compile(r"^([-+]?)[$€£¥₹]\s?|\s?[$€£¥₹%]$")
# A loss as accountants write it, which may also be a footnote or a range.
_UNCLEAR = re.compile(r"\([0-9][0-9.,\s]*\)|[0-9][0-9.,]*-")
# Longer ones are codes, and a float can't hold them.
_MOST_DIGITS = 15


def read_number(value: Json, notation: str) -> float | None:
    if not isinstance(value, str):
        return value if is_number(value) else None
    if _SMALL_INTEGER.fullmatch(value):  # most cells, and the same in either notation
        return int(value)
    # Full-width digits only: in a square or a fraction, folding would change the value.
    text = re.sub("[，-９]", lambda wide: unicodedata.normalize("NFKC", wide[0]), value[:80].strip())
    text = _UNIT.sub(lambda unit: unit[1] or "", text.replace("−", "-").removeprefix("'"))
    if not (parts := _NOTATIONS[notation].fullmatch(text)):
        return None
    sign, whole, decimals, exponent = parts[1].strip("+"), re.sub(r"\D", "", parts[2]), parts[3], parts[4]
    if len(whole) > _MOST_DIGITS or not (whole or decimals):
        return None
    number: float = jsontext.loads(f"{sign}{whole or 0}{'.' + decimals if decimals else ''}{exponent or ''}")
    return int(number) if exponent and abs(number) < 10**_MOST_DIGITS and number == int(number) else number


def looks_like_a_number(value: Json) -> bool:
    unclear = isinstance(value, str) and _UNCLEAR.fullmatch(value)
    return bool(unclear) or any(read_number(value, notation) is not None for notation in _NOTATIONS)


def notation_of(cells: Sequence[Cell], table: Table, chosen: str | None) -> str:
    """Which sign marks the decimals. Each cell looks like a number."""
    remedy = "Write numbers like -1234.5, or keep them as text with --expect-as contains"
    fitting = [chosen] if chosen else list(_NOTATIONS)
    for line, value in cells:
        fitting = [notation for notation in fitting if read_number(value, notation) is not None]
        if not fitting and _UNCLEAR.fullmatch(value):
            raise table.refusal(line, f"'{value}' can be read as several numbers", remedy)
        if not fitting:
            others = f"as --decimal {chosen} says" if chosen else "like the numbers above it"
            raise table.refusal(line, f"'{clip(value, 30)}' is not written {others}", remedy)
    differing = [(line, value) for line, value in cells if len({read_number(value, each) for each in fitting}) > 1]
    if not differing:
        return fitting[0]
    if _decimal_point_is_likely(cells, [value for _, value in differing], table):
        return "point"
    line, value = differing[0]
    point, comma = (f"{read_number(value, notation):.15g}" for notation in _NOTATIONS)
    remedy = f"Add --decimal point for {point}, or --decimal comma for {comma}"
    raise table.refusal(line, f"'{value}' can be read as several numbers", remedy)


def _decimal_point_is_likely(cells: Sequence[Cell], differing: list[str], table: Table) -> bool:
    # Spreadsheets save with semicolons in the countries that write a decimal comma.
    if table.delimiter == ";":
        return False
    if not any("," in value for value in differing):
        return True
    # Whoever writes 18 with no decimals writes one and a half as 1,5 and not as 1,500.
    has_bare_integer = any(str(value).lstrip("-").isdigit() for _, value in cells)
    return has_bare_integer and any(re.search(r",[0-9]{2}0", value) for value in differing)
