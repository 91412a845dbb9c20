"""Looking for a phrase in an answer, and measuring how far one text is from another."""

import re
import unicodedata
from collections.abc import Iterator

from punica_evals_tui.engines.answer_text import fold, fold_case, has_word, is_written_without_spaces

_NUMBER = re.compile(
    r"""(?: (?<![\w)\]-]) - )?
    (?: \d{1,3} (?:[,'\ ]\d{3}(?!\d))+ (?:\.\d+)?      # 1,250.5
      | (?<![\d,(\[]) \d+ , \d\d? (?![\d,])            # 2,5, but not a list such as [1,2]
      | \d+ (?:\.\d+)*
      | (?<![\w.]) \.\d+ )""",
    re.VERBOSE,
)
# No number that a person reads is longer.
_NUMBER_LENGTH = 40
_SCALE = re.compile(r"(?:k|bn)\b")
_SPARE_ZEROS = re.compile(r"[.,]00?")
# "A hard question" and "I can't" open with a word, where "A is right" names a letter.
_GOES_ON_AS_A_WORD = re.compile(r"['’][a-z]| (?!(?:is|was|because|and|or)\b)[a-z]")


def appears(phrase: str, text: str, folded: str, *, whole_numbers: bool, whole_words: bool) -> bool:
    """Ignoring case, Unicode form and typography. `folded` is `fold(text)`."""
    if whole_words and len(phrase) == 1 and phrase.isalpha() and not is_written_without_spaces(phrase):
        return _has_letter(phrase, text)
    sought = fold(phrase)
    if not has_word(phrase):
        # Whoever looks for a bare "—" means that very mark, and not any dash.
        return fold_case(phrase) in fold_case(text)

    def stands_in(place: str) -> bool:
        return any(
            not (whole_numbers and _cuts_a_number(place, start, end))
            and not (whole_words and _cuts_a_word(place, start, end))
            for start, end in _occurrences(sought, place)
        )

    # A phrase is still there where a line break or two spaces stand between its words.
    return stands_in(folded) or (" " in sought.strip() and stands_in(" ".join(folded.split())))


def _has_letter(letter: str, text: str) -> bool:
    """A single letter minds its case, or "a" would be the answer A."""
    return any(
        not _cuts_a_word(text, start, end) and not (letter in "AIa" and _GOES_ON_AS_A_WORD.match(text, end))
        for start, end in _occurrences(letter, text)
    )


def _occurrences(sought: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(sought)
    while start >= 0:
        yield start, start + len(sought)
        start = text.find(sought, start + 1)


def _cuts_a_number(text: str, start: int, end: int) -> bool:
    """18 is not in 180, 18.5, 1,018, 18k or -18. It is in 18.00, as 1.5 is in 1.50."""
    opens_with_digit, ends_with_digit = text[start].isdecimal(), text[end - 1].isdecimal()
    if not (opens_with_digit or ends_with_digit):
        return False
    if opens_with_digit and text[start - 1 : start].isdecimal():
        return True
    if ends_with_digit and _SCALE.match(text, end):
        return True
    for number in _NUMBER.finditer(text, max(0, start - _NUMBER_LENGTH), end + _NUMBER_LENGTH):
        if opens_with_digit and number.start() < start < number.end():
            return True
        if ends_with_digit and number.start() < end < number.end():
            found, rest = text[number.start() : end], text[end : number.end()]
            return not (_SPARE_ZEROS.fullmatch(rest) or ("." in found and not rest.strip("0")))
    return False


def _cuts_a_word(text: str, start: int, end: int) -> bool:
    before, after = text[start - 1 : start], text[end : end + 1]
    if _is_in_a_word(before) and _is_in_a_word(text[start]):
        return True
    # "can" is not in "can't".
    return _is_in_a_word(text[end - 1]) and (_is_in_a_word(after) or text.startswith("'t", end))


def _is_in_a_word(character: str) -> bool:
    """A letter, a digit or an accent of a script that puts spaces between its words."""
    return bool(character) and unicodedata.category(character)[0] in "LNM" and not is_written_without_spaces(character)


def within_edits(one: str, other: str, most: int) -> bool:
    """Whether their Levenshtein distance is at most `most`, by Ukkonen's method.

    In the usual table, diagonal d pairs one[i] with other[i + d]. `reached` holds, for each diagonal, the largest i
    that the edits so far can reach.
    """
    goal = len(other) - len(one)
    if abs(goal) > most:
        return False
    reached = {0: -1}
    for edits in range(most + 1):
        before, reached = reached, {}
        for diagonal in range(max(-edits, -len(one)), min(edits, len(other)) + 1):
            replaced, deleted = before.get(diagonal, -2) + 1, before.get(diagonal + 1, -2) + 1
            end = min(len(one), len(other) - diagonal)
            at = min(end, max(replaced, deleted, before.get(diagonal - 1, -1)))
            while at < end and one[at] == other[at + diagonal]:
                at += 1
            reached[diagonal] = at
        if reached.get(goal) == len(one):
            return True
    return False
