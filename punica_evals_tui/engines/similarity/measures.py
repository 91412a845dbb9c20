"""How alike two texts are, by their words or by their embeddings."""

import math
import re
import string
import unicodedata
from collections import Counter

import regex

# Scripts that are written without spaces. Each character, with its marks, counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_CHARACTER = regex.compile(rf"[{_UNSPACED}]\p{{M}}*")
# A dash after a word, a bracket or another dash is a hyphen, a range or a subtraction.
_MINUS = r"(?<![\w)\]-])[-−](?=[$€£]?\.?\d)"
_WORD = regex.compile(rf"(?:{_MINUS}[$€£]?)?[\p{{L}}\p{{N}}][\p{{L}}\p{{N}}\p{{M}}]*")
_SIGN = re.compile(_MINUS)
_DECIMAL_POINT = re.compile(r"(?<=\d)\.(?=\d)|(?<![\w.])\.(?=\d)|(?<=\d),(?=\d\d?(?![\d,]))")
_FRACTION_BAR = re.compile(r"(?<=\d)/(?=\d)")
_WIDE_PUNCTUATION = "、。，．：；！？（）「」『』《》〈〉【】・"
_DROP_PUNCTUATION = str.maketrans(_WIDE_PUNCTUATION, " " * len(_WIDE_PUNCTUATION), string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def _spaced(text: str) -> str:
    lower = text.lower()
    if lower.isascii():
        return lower
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", unicodedata.normalize("NFC", lower))


def _without_punctuation(text: str) -> str:
    """A number keeps its sign, point and fraction bar, as characters that SQuAD doesn't count as punctuation."""
    text = _SIGN.sub("−", text)
    text = _DECIMAL_POINT.sub("·", text)
    return _FRACTION_BAR.sub("⁄", text).translate(_DROP_PUNCTUATION)


def _squad_words(answer: str, reference: str) -> tuple[list[str], list[str]]:
    """Both texts' words, without case, punctuation and English articles."""
    said, wanted = (_without_punctuation(_spaced(text)) for text in (answer, reference))
    if wanted_words := _ARTICLE.sub(" ", wanted).split():
        return _ARTICLE.sub(" ", said).split(), wanted_words
    # Nothing would be left of a reference such as "A" or "+", and "The" or "-" would equal it.
    return (said.split(), wanted.split()) if wanted.split() else (answer.split(), reference.split())


def exact(answer: str, reference: str) -> float:
    said, wanted = _squad_words(answer, reference)
    return float(said == wanted)


def f1(answer: str, reference: str) -> float:
    said, wanted = _squad_words(answer, reference)
    shared = (Counter(said) & Counter(wanted)).total()
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def rouge_words(text: str) -> list[str]:
    return _WORD.findall(_spaced(text))


def rouge_l(answer: str, reference: str) -> float:
    said, wanted = rouge_words(answer), rouge_words(reference)
    shared = _longest_common_subsequence(said, wanted)
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def _longest_common_subsequence(said: list[str], wanted: list[str]) -> int:
    """Its length. One integer holds a whole row of the usual table, a bit for each word of `wanted`."""
    positions: dict[str, int] = {}
    for index, word in enumerate(wanted):
        positions[word] = positions.get(word, 0) | 1 << index
    row = all_ones = (1 << len(wanted)) - 1
    for word in said:
        if matched := row & positions.get(word, 0):
            row = ((row + matched) | (row - matched)) & all_ones
    return len(wanted) - row.bit_count()


def cosine(first: list[float], second: list[float]) -> float:
    lengths = math.hypot(*first) * math.hypot(*second)
    product = sum(a * b for a, b in zip(first, second, strict=True))
    # Rounding can carry the cosine of equal vectors just past 1.
    return max(-1.0, min(1.0, round(product / lengths, 9))) if lengths else 0.0
