"""A suite's cases on the page, worst first, with the filter above them."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from urllib.parse import urlencode

from punica_evals_tui.datatypes.cases import Case
from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.jsontext import as_text, digest
from punica_evals_tui.datatypes.messages import attachments_in
from punica_evals_tui.display import answers, figures, findings, metrics
from punica_evals_tui.display.evidence import Evidence, departure_of
from punica_evals_tui.display.leaderboard import Leaderboard
from punica_evals_tui.display.reports.html.markup import Child, Html, fold, join, outline, tag
from punica_evals_tui.display.text import block, safe
from punica_evals_tui.display.timeline import Departure, faulty_step, is_conversation, timeline
from punica_evals_tui.display.transcript import rest_of_reply, verdicts
from punica_evals_tui.operations.answers import Answer, answers_to
from punica_evals_tui.operations.cases import REFERENCE, CaseList, Side
from punica_evals_tui.operations.filters import FILTER_HELP, FILTER_HINT, Field, Filter, Kind, Term

_OPEN_CASES = 3
_ANSWERS_SHOWN = 5
_TAG_BUTTONS = 8
# A case that is larger than this is given with one answer a side and no conversation.
_CASE_BYTES = 500_000
_COLOURS = {Kind.REGRESSED: "red", Kind.FAILED: "red", Kind.ERROR: "red", Kind.FIXED: "green", Kind.PASSED: "green"}
_WORDS = {Kind.DISPUTED: "variants differ", Kind.OVERRULED: "a person disagreed"}
# Never SVG, which can hold a script.
_IMAGE_URL = re.compile(r"data:image/(?:png|jpeg|webp|gif);base64,[A-Za-z0-9+/=]+")


def address(suite: str, *, case: str | None = None, where: Filter | None = None) -> str:
    """What follows the # of a link to a suite, a case or a filter. page.js reads it."""
    if where and [term.field for term in where.terms] == [Field.ID]:
        case, where = where.terms[0].value, None
    parts = {"suite": suite, "filter": str(where) if where else None, "case": case}
    return urlencode({name: safe(value) for name, value in parts.items() if value is not None})


class _Filterable:
    """What the page's script needs in order to filter and order one variant's cases as a CaseList does."""

    def __init__(self, cases: CaseList) -> None:
        self._cases, self._terms = cases, cases.named_terms()
        known = cases.figures.metrics
        self._merits = {
            name: (cases.state.case_means(name), -1 if known[name].lower_is_better else 1)
            for name in metrics.shown_metrics(cases.figures)
        }

    def terms(self, case: Case) -> list[Term]:
        kinds = [Term(Field.IS, kind) for kind in self._cases.kinds_of(case.id)]
        return [*kinds, Term(Field.CATEGORY, case.category), *self._terms.get(case.id, ())]

    def merits(self, case: Case) -> dict[str, float]:
        """By metric. Lower is always worse."""
        return {name: sign * means[case.id] for name, (means, sign) in self._merits.items() if case.id in means}


class CasesOnPage:
    """A suite's worst cases as markup, as many as fit in `room` bytes."""

    def __init__(self, evidence: Evidence, cases: CaseList, room: int) -> None:
        self._evidence, self._cases, self._suite = evidence, cases, evidence.result.id
        # In the order of the leaderboard.
        ranked = [entry.variant for entry in Leaderboard(evidence.result).entries] if cases.variant_ids else [None]
        self._lists = {variant: cases if variant is None else cases.of_variant(variant) for variant in ranked}
        self._filterable = {variant: _Filterable(listed) for variant, listed in self._lists.items()}
        self._counts: Counter[tuple[str | None, Term]] = Counter()
        self._markup: list[Html] = []
        # Each image stands on the page once, and later cases name it.
        self._images: set[str] = set()
        self.size = 0
        for case in filter(None, map(cases.state.case, cases.ids())):
            if not self._add(case, room):
                break

    def _add(self, case: Case, room: int) -> bool:
        terms = {variant: each.terms(case) for variant, each in self._filterable.items()}
        markup = self._case(case, terms, None, brief=False)
        if is_brief := len(markup.encode()) > min(_CASE_BYTES, room):
            markup = self._case(case, terms, None, brief=True)
        left = room - self.size - len(markup.encode())
        if left < 0:
            return False
        # Images may take half of what is left, so that the later cases keep their text.
        if images := join(self._pictures(case, left // 2)):
            markup = self._case(case, terms, images, brief=is_brief)
        self._markup.append(markup)
        self._counts.update((variant, term) for variant, own in terms.items() for term in own)
        self.size += len(markup.encode())
        return True

    def _pictures(self, case: Case, room: int) -> Iterator[Html]:
        for name, key, url in self._image_sources(case, room):
            if key in self._images:
                yield tag("img", alt=name, data_same_as=key)
            elif url and len(url) <= room:
                self._images.add(key)
                room -= len(url)
                yield tag("img", alt=name, data_image=key, src=url)

    def _image_sources(self, case: Case, room: int) -> Iterator[tuple[str, str, str | None]]:
        """Each image's name, key and data URL. One that is on the page already, or too large, is not read."""
        for image in attachments_in(case.input):
            key = image.sha256[:16]
            is_wanted = image.is_image and key not in self._images and image.size <= room
            content = self._cases.state.attachment(image) if is_wanted else None
            yield image.name, key, f"data:{image.media_type};base64,{b64encode(content).decode()}" if content else None
        for url in _IMAGE_URL.findall(as_text(case.input)):
            yield "an image in the input", digest(url), url

    def markup(self, limit: str) -> Html:
        """`limit` names the page's size."""
        kept, total = len(self._markup), len(self._cases.state.case_ids)
        cut = f"The page is limited to {limit}, so it keeps the worst {kept:,} of {count(total, 'case')}."
        search = tag("input", type="search", placeholder=FILTER_HINT, aria_label="Filter cases", autocomplete="off")
        clear = tag("button", f"all {kept:,}", value="")
        buttons = (tag("button", said, value=str(where)) for said, where in self._shortcuts())
        terms = join(tag("div", tag("code", term), " ", meaning) for term, meaning in FILTER_HELP.items())
        return tag(
            "div.cases",
            tag("h3", "Cases, worst first"),
            tag("p.note", f"{cut} For all of them: ", tag("code", "punica-evals show")) if kept < total else None,
            tag("div.help.dim", fold("What the filter takes", terms), hidden=""),
            tag("div.filter", search, clear, *buttons, tag("output.dim"), hidden=""),
            tag("div.list", *self._markup),
        )

    def _shortcuts(self) -> Iterator[tuple[str, Filter]]:
        for kind in Kind:
            if found := self._counts[None, Term(Field.IS, kind)]:
                yield f"{_WORDS.get(kind, kind)} {found:,}", Filter((Term(Field.IS, kind),))
        regressed = Term(Field.IS, Kind.REGRESSED)
        for variant in self._lists:
            if variant is not None and (found := self._counts[variant, regressed]):
                yield f"regressed with {variant} {found:,}", Filter((Term(Field.VARIANT, variant), regressed))
        tags = [(t, n) for (variant, t), n in self._counts.most_common() if variant is None and t.field is Field.TAG]
        for term, found in tags[:_TAG_BUTTONS]:
            yield f"#{term.value} {found:,}", Filter((term,))

    def _marks(self, case: Case) -> Iterator[Html]:
        for variant, listed in self._lists.items():
            name = tag("small.dim", f"{variant or REFERENCE} ") if len(self._lists) > 1 else None
            yield tag("span.marks", name, figures.marks(listed.state.marks(case.id)))

    def _sides(self, case: Case) -> list[Side]:
        """Any earlier run first, then the variants in the order of the leaderboard."""
        places = {id(listed.state): place for place, listed in enumerate(self._lists.values())}
        return sorted(self._cases.sides(case.id), key=lambda side: places.get(id(side.state), -1))

    def _case(self, case: Case, terms: dict[str | None, list[Term]], images: Html | None, *, brief: bool) -> Html:
        cases, question = self._cases, answers.question(case)
        row, left = cases.row(case.id), departure_of(cases, case.id)
        labels = [kind for kind in row.kinds if kind not in (Kind.PASSED, Kind.FAILED)]
        head = tag(
            "summary",
            *self._marks(case),
            tag("b", case.id),
            *(tag(f"span.kind.{_COLOURS.get(kind, 'yellow')}", _WORDS.get(kind, kind)) for kind in labels),
            *(tag("span.kind.magenta", f"#{name}") for name in row.tags),
            tag("span.preview.dim", (row.reason or question.plain)[:160]),
        )
        facts = [findings.fall(row.move)] if row.move else []
        if case.category != "general":
            facts.append(f"category {case.category}")
        link = address(self._suite, case=case.id)
        sides = (self._side(side, case, left, brief) for side in self._sides(case))
        filterable = {
            safe(variant or REFERENCE): {
                "terms": [safe(f"{term.field}:{term.value}") for term in own],
                "merits": self._filterable[variant].merits(case),
            }
            for variant, own in terms.items()
        }
        return tag(
            "details.case",
            head,
            tag("p.dim", *(f"{fact}; " for fact in facts), tag("a", "link to this case", href=f"#{link}")),
            *(tag("p.note.remark", note) for note in row.notes),
            _part("Input", tag("div.text.input", question)),
            tag("div.images", images) if images else None,
            None if case.expect is None else _part("Expected", tag("div.text", block(case.expect))),
            tag("div.path", outline(left.outline(self._evidence.other))) if left else None,
            tag("div.sides", *sides),
            id=link,
            data_is=" ".join(row.kinds),
            data_filter=json.dumps(filterable, separators=(",", ":")),
            open="" if len(self._markup) < _OPEN_CASES and Kind.PASSED not in row.kinds else None,
        )

    def _side(self, side: Side, case: Case, left: Departure | None, brief: bool) -> Html:
        found = answers_to(side.state, case.id)
        shown = found[: 1 if brief else _ANSWERS_SHOWN]
        remark = "not run" if not found else None
        if len(shown) < len(found):
            remark = f"and {count(len(found) - len(shown), 'more answer')}"
        own = [variant or REFERENCE for variant, listed in self._lists.items() if listed.state is side.state]
        listed = (_answer(answer, left if side.state is self._cases.state else None, brief) for answer in shown)
        parts = [tag("h4", side.title), *listed, remark and tag("p.dim", remark)]
        return tag("div.side", *parts, data_variant=own[0] if own else None)


def _part(title: str, content: Child) -> Html:
    return join([tag("h4", title), content])


def _which_samples(answer: Answer) -> str | None:
    """Such as "samples 1, 3 of 4"."""
    total = len(answer.state.marks(answer.case.id))
    numbers = sorted(sample.number for sample in answer.samples)
    if total == 1:
        return None
    if len(numbers) > _ANSWERS_SHOWN:
        return f"{len(numbers):,} of {total:,} samples"
    return f"{'sample' if len(numbers) == 1 else 'samples'} {', '.join(map(str, numbers))} of {total:,}"


def _answer(answer: Answer, left: Departure | None, brief: bool) -> Html:
    state, sample = answer.state, answer.sample
    messages, ruling = sample.trace.messages, state.rulings(sample.case_id).get(sample.number)
    conversation = None
    if not brief and is_conversation(messages):
        faulty = faulty_step(sample, left)
        title = f"Conversation, {count(len(sample.trace.tool_calls), 'tool call')}"
        steps = tag("div.steps", outline(timeline(messages, unfolded=True, marked=faulty)))
        conversation = fold(f"{title}; call {faulty} is faulty" if faulty else title, steps)
    rest = None if brief else rest_of_reply(state, sample)
    facts = [ruling and f"a person {ruling}ed it", answers.call_facts(sample)]
    which = _which_samples(answer)
    return tag(
        f"div.answer.{answer.mark}",
        tag("div.which.dim", which) if which else None,
        tag("div.text.output", answers.answer(sample)),
        tag("div.said", outline(verdicts(sample)), tag("div.dim", ", ".join(filter(None, facts)))),
        conversation,
        None if rest is None else fold("Also in the reply", tag("div.text", block(rest))),
        data_reason=sample.reason[:2000] or None,
    )
