"""Finding the one label that an answer names."""

from collections import Counter
from typing import NamedTuple

import regex

from punica_evals_tui.datatypes.errors import some
from punica_evals_tui.engines.answer_text import fold

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
# A number with its sign and decimals, joined letters such as N/A, a word with its apostrophes, or one character
# of a script that doesn't set its words apart.
_WORD = (
    rf"(?:(?<![\w-])[-−])?[0-9]++(?:\.[0-9]++)?(?!{_LETTER})"
    rf"|[A-Za-z](?:[/&.][A-Za-z])++(?!{_LETTER})"
    rf"|{_LETTER}++(?:['’]{_LETTER}++)*+"
    rf"|[{_UNSPACED}]\p{{M}}*+"
)
_CLAUSE_END = regex.compile(r"[.,;:!?)\n。，、；：！？—–]| - ")
_SENTENCE_END = regex.compile(r"[.!?。！？](?![0-9])|\n")
_EXPLANATION_START = regex.compile(rf"{_SENTENCE_END.pattern}| \((?=\w+ )|;|\b(?:because|since)\b")
_LATEX_TEXT = regex.compile(r"\\(?:text|math)[a-z]{0,4}\b")
_CLOSING = regex.compile(
    r"(?ri)\\boxed|(?<![^\W_])(?:answer|label|category|class|classification)[ *_\"']{0,4}(?:[:：=]|(?<= )is\b)"
    r"|答案[是为：:]|(?:答え|正解)[は：:]|정답[은：:]"
)

# These match a word without its case and apostrophes.
_NEGATION = regex.compile(
    "not|no|non|never|neither|nor|cannot|hardly|unlikely|without|except|than|instead|anti|unable"
    "|(?:do|does|did|is|are|was|were|ca|wo|would|should|could|ai)nt"
    "|nicht|keine?|pas|não|не|不|非|没"
)
# Words that may stand between a negation and its label: "I don't think that this is spam".
_FILLER = regex.compile(
    "an?|the|any|to|be|been|is|its?|this|that|as|of|for|about|at|all|very|really|quite|actually|necessarily"
    "|think|believe|say|call|consider(?:ed)?|classif(?:y|ied)|look|seem|appear|sound|like|answer|是|有"
)
_CONJUNCTIONS = {"but", "so", "and", "because", "since", "therefore"}
# A negation doesn't reach past these: "no sender, so spam", "no doubt spam".
_ENDS_NEGATION = {*_CONJUNCTIONS, "just", "only", "doubt"}
_NOUNS_AFTER_NO = {"idea", "way", "clue", "information", "comment", "opinion", "answer", "one", "access"}
_VERBS_BEFORE_NO = {"is", "are", "was", "were", "theres", "have", "has", "had", "found"}
_STARTS_A_REASON = {"because", "since", "as", "and", "for", "in", "here"}
_DENIALS = {"no", "not", "false"}
# These match the text right after a label, and right before it.
_DENIED_AFTER = regex.compile(
    r"""(?ix) [*_"'”)\]]* (?:
        [-‐]?less\b | [-‐]free\b | \ free\b(?!\ \w)
      | \ (?:is|was|seems|looks|(?:would|must|should)\ be)\ (?:\w+ly\ |also\ |the\ |an?\ )?
        (?:not|never|incorrect|wrong|false|unlikely|impossible|invalid|absent|mistake
          |ruled\ out|eliminated|excluded|untrue|inaccurate|distractor|bad|poor|least|out(?!\ of))\b
      | \ (?:is|was|does|ca|would|could)n['’]t\b
      | \ (?:fails|cannot|does\ not|makes\ no\ sense|can\ be\ (?:ruled\ out|eliminated))\b
      | \ ?[:(–—-]\ ?(?:incorrect|wrong)\b
      | [가이은는]?\ ?(?:아니|아닙|아님|아닌) | ではな | ではあり | じゃな | 不对 | 不正确 | 是错 )"""
)
_DENIED_BEFORE = regex.compile(
    r"""(?irx) \b (?: free\ (?:of|from) | far\ from | anything\ but | lacks?(?:\ any)? | avoid | zero
      | rule[sd]?\ out | eliminated? | exclude[sd]? | (?:wrong|incorrect)\ (?:answer|option|choice|label)(?:\ is|:)?
    ) [ *_"'“(]*"""
)
# In the same clause before a label, these leave it open: "I wonder whether this is spam".
_DOUBTS = {
    *("whether", "if", "unsure", "unclear", "uncertain", "doubtful", "insufficient", "nothing"),
    *("maybe", "perhaps", "possibly"),
}
_DOUBT_IN_WORDS = regex.compile(
    r"\b(?:(?:i|we) (?:\w+ )?doubt|(?:impossible|difficult|hard|refuse|decline) to|^(?:is|was) (?:this|that|it))\b"
)
# So do these, with a negation: "I'm not sure it's spam", "I can't help with spam".
_DOUBTS_IF_NEGATED = {
    *("sure", "certain", "clear", "determine", "tell", "know", "decide", "confirm", "verify"),
    *("help", "assist", "comment", "judge", "assess", "say", "classify"),
    *("evidence", "proof", "indication", "information", "reason"),
}
_LEFT_OPEN = regex.compile(r"""(?i)[*_"'”)]*(?:\s?[?？]| or\b)""")
# After its closing, an answer that goes on with one of these may be taking it back.
_SECOND_THOUGHTS = regex.compile("actually|wait|or|however|but|correction|instead|rather|maybe|also|no")
_ZERO_DECIMALS = regex.compile(r"\.0+$")


class Reading(NamedTuple):
    """The label that an answer names, or why it names none."""

    label: str | None
    fault: str = ""


class _Word(NamedTuple):
    """A word of the answer: without case and apostrophes, as typed, and where it starts."""

    folded: str
    typed: str
    start: int
    opens_clause: bool

    @property
    def end(self) -> int:
        return self.start + len(self.typed)


class _Mention(NamedTuple):
    """A label among the answer's words, with the positions of its first word and of the word after it."""

    label: str
    start: int
    end: int


class Labels:
    """A suite's labels, ready to be looked for in answers."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._by_spelling = {spelling(name): name for name in names}
        self._word = regex.compile(_WORD, regex.V1)
        # Punctuation counts only where it is all that tells labels apart, as in C and C++.
        uses = Counter(map(self._key, names))
        unclear = "".join(name for name in names if not self._key(name) or uses[self._key(name)] > 1)
        if marks := sorted({mark for mark in unclear if not (mark.isalnum() or mark.isspace())}):
            self._word = regex.compile("|".join([_WORD, *map(regex.escape, marks)]), regex.V1)
        self._by_words = {self._key(name): name for name in names}
        self._first_words = {key[0] for key in self._by_words if key}
        self._longest = max(map(len, self._by_words), default=0)

    def spelled(self, text: str) -> str | None:
        """The label that the text is, ignoring only case and outer space."""
        return self._by_spelling.get(spelling(text))

    def read(self, answer: str, *, whole_only: bool = False) -> Reading:
        if label := self.spelled(answer):
            return Reading(label)
        answer = _LATEX_TEXT.sub("", answer)
        words = self._words(answer)
        if (label := self._whole(words)) or whole_only:
            return Reading(label, "" if label else "names no label")
        mentions = self._mentions(words)
        if closing := _CLOSING.search(answer):
            first = sum(word.start < closing.end() for word in words)
            after = [mention for mention in mentions if mention.start >= first]
            if label := self._whole(words[first:]):
                mentions = [_Mention(label, first, len(words))]
            elif not (after and after[0].start == first) and _chooses_no_label(closing[0], words[first:], answer):
                mentions = []
            elif after:
                mentions = _chosen(after, words, answer)
        return _only(mentions, words, answer)

    def _key(self, text: str) -> tuple[str, ...]:
        return tuple(word.folded for word in self._words(text))

    def _words(self, text: str) -> list[_Word]:
        words, end = [], 0
        for match in self._word.finditer(text):
            folded = fold(match[0].replace("'", "").replace("’", "").replace("−", "-"))
            if "." in folded:
                folded = _ZERO_DECIMALS.sub("", folded)
            opens_clause = not end or _CLAUSE_END.search(text, end, match.start()) is not None
            words.append(_Word(folded, match[0], match.start(), opens_clause))
            end = match.end()
        return words

    def _whole(self, words: list[_Word]) -> str | None:
        return self._by_words.get(tuple(word.folded for word in words)) if 0 < len(words) <= self._longest else None

    def _mentions(self, words: list[_Word]) -> list[_Mention]:
        """The longest label wins, so that "very good" is not also "good"."""
        mentions, free = [], 0
        for start, word in enumerate(words):
            if start < free or word.folded not in self._first_words:
                continue
            for end in range(min(start + self._longest, len(words)), start, -1):
                small_letter = end - start == 1 and len(word.typed) == 1 and word.typed.islower()
                if not small_letter and (label := self._whole(words[start:end])):
                    mentions.append(_Mention(label, start, end))
                    free = end
                    break
        return mentions


def spelling(label: str) -> str:
    return fold(" ".join(label.split()))


def _chooses_no_label(closing: str, rest: list[_Word], text: str) -> bool:
    """As "Answer: unsure" and "the answer is E" do, whatever else is said. `rest` follows the closing."""
    if not rest:
        return False
    is_alone = len(rest) == 1 or _SENTENCE_END.search(text, rest[0].end, rest[1].start) is not None
    return rest[0].folded == "none" or (is_alone and (len(rest[0].typed) <= 3 or not closing.endswith("is")))


def _chosen(mentions: list[_Mention], words: list[_Word], text: str) -> list[_Mention]:
    """Of the labels after a closing. In "Answer: C. A is too slow." the second sentence only explains the first."""
    sentence_end = _EXPLANATION_START.search(text, words[mentions[0].end - 1].end)
    if sentence_end is None:
        return mentions
    explanation = [word for word in words if word.start >= sentence_end.end()]
    later = [mention for mention in mentions if words[mention.start].start >= sentence_end.end()]
    takes_it_back = any(word.opens_clause and _SECOND_THOUGHTS.fullmatch(word.folded) for word in explanation)
    # A label that ends its clause, as in "C. So it is A." or in a list of them all, may be a second choice.
    choices = [mention for mention in later if mention.end == len(words) or words[mention.end].opens_clause]
    if takes_it_back or any(not _is_negated(mention, words, text) for mention in choices):
        return mentions
    first_sentence = mentions[: len(mentions) - len(later)]
    return first_sentence + [mention for mention in later if mention.label == mentions[0].label]


def _only(mentions: list[_Mention], words: list[_Word], text: str) -> Reading:
    # In "B) A falling tide", the option's own text follows its letter.
    ends = {mention.end for mention in mentions}
    mentions = [mention for mention in mentions if not (mention.start in ends and _is_ordinary_word(mention, words))]
    named = list(dict.fromkeys(mention.label for mention in mentions))
    if len(named) > 1:
        return Reading(None, f"names several labels ({some(named)})")
    if not (meant := [mention for mention in mentions if not _is_ordinary_word(mention, words)]):
        return Reading(None, "names no label")
    if any(_is_negated(mention, words, text) for mention in mentions):
        return Reading(None, f"negates the label {named[0]}")
    if all(_is_left_open(mention, words, text) for mention in meant):
        return Reading(None, f"leaves open whether it is {named[0]}")
    return Reading(named[0])


def _is_left_open(mention: _Mention, words: list[_Word], text: str) -> bool:
    if _LEFT_OPEN.match(text, words[mention.end - 1].end):
        return True
    clause: list[str] = []
    for index in range(mention.start - 1, max(mention.start - 20, -1), -1):
        if words[index + 1].opens_clause or words[index].folded in _CONJUNCTIONS:
            break
        clause.insert(0, words[index].folded)
    if not _DOUBTS_IF_NEGATED.isdisjoint(clause) and any(map(_NEGATION.fullmatch, clause)):
        return True
    return not _DOUBTS.isdisjoint(clause) or clause[-1:] == ["or"] or bool(_DOUBT_IN_WORDS.search(" ".join(clause)))


def _is_ordinary_word(mention: _Mention, words: list[_Word]) -> bool:
    """In "A hard question", "I can't say" and "there is no data", nobody chooses the label A, I or no."""
    word, following = words[mention.start], words[mention.end : mention.end + 1]
    if word.folded == "no" and mention.end == mention.start + 1 and following and not following[0].opens_clause:
        follows_a_verb = not word.opens_clause and words[mention.start - 1].folded in _VERBS_BEFORE_NO
        noun = following[0].folded
        return noun in _NOUNS_AFTER_NO or (follows_a_verb and noun not in _STARTS_A_REASON)
    if not following or following[0].start != word.start + 2 or not following[0].typed[0].islower():
        return False
    is_word = word.typed == "I" or (word.typed == "A" and word.opens_clause)
    return is_word and following[0].folded not in {"is", "was", "seems", "fits", "because", "since", "and", "or"}


def _is_negated(mention: _Mention, words: list[_Word], text: str) -> bool:
    start, end = words[mention.start].start, words[mention.end - 1].end
    if _DENIED_AFTER.match(text, end) or _DENIED_BEFORE.match(text, 0, start):
        return True
    own, after = words[mention.start].folded, words[mention.end : mention.end + 2]
    # "Spam? No." and {"spam": false}
    if after and after[0].folded in _DENIALS - {own} and all(word.opens_clause for word in after[1:]):
        return True
    others = 0
    for index in range(mention.start - 1, max(mention.start - 12, -1), -1):
        word = words[index].folded
        if words[index + 1].opens_clause or word in _ENDS_NEGATION or word == own or others > 1:
            break
        if _NEGATION.fullmatch(word):
            return True
        others += not _FILLER.fullmatch(word)
    return False
