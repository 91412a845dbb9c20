"""Questions, answers and decisions in full, for `show` and for the panel's detail panes."""

import re

from rich.text import Text

from punica_evals_tui.datatypes.cases import Case, Decision
from punica_evals_tui.datatypes.errors import count
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import as_text
from punica_evals_tui.datatypes.messages import Attachment, Message, Opaque, Thinking, ToolCall, is_message_list
from punica_evals_tui.datatypes.samples import Sample, Verdict
from punica_evals_tui.display import figures
from punica_evals_tui.display.diffs import likeness, word_diff
from punica_evals_tui.display.text import block, file_label, line, lines, one_line, plain, value_text, with_files_named

_DECISIONS_SHOWN = 8
# Below this likeness a word diff is slower to read than the two answers.
_REWORDED_FROM = 0.25
_UNLIKE_SHOWN = 400
_FILE_LABEL = re.compile(r"\[[\w.+-]+/[\w.+-]+, [\d.]+ [KM]?B\]")


def label(title: str, note: str = "") -> Text:
    return Text.assemble((title, "bold blue"), (f"  {one_line(note)}" if note else "", "dim"))


def preview(value: Json) -> str:
    return one_line(as_text(with_files_named(value)).strip(), 200) or "(empty)"


def content(message: Message) -> str:
    """What a message says. A file, or a block that we only carry, is named."""
    pieces = []
    for part in message.parts:
        if isinstance(part, Attachment):
            pieces.append(f" {file_label(part.name, part.size)} ")
        elif isinstance(part, Opaque):
            file = _FILE_LABEL.search(as_text(with_files_named(part.block)))
            pieces.append(f" {file[0] if file else f'[{part.kind}]'} ")
        elif not isinstance(part, Thinking | ToolCall):
            pieces.append(part.text)
    said = "".join(pieces)
    return said if said == message.text else said.strip()


def question(case: Case) -> Text:
    if not is_message_list(case.input):
        return block(case.input)
    messages = map(Message.from_json, case.input)
    return lines(*(line(f"{message.role}: ", "dim") + block(content(message)) for message in messages))


def call_facts(sample: Sample) -> str:
    trace, facts = sample.trace, []
    if trace.latency_ms is not None:
        facts.append(figures.duration(trace.latency_ms / 1000))
    if trace.first_token_ms is not None:
        facts.append(f"first token after {figures.duration(trace.first_token_ms / 1000)}")
    if trace.retries:
        facts.append(count(trace.retries, "retry", "retries"))
    if usage := trace.usage:
        facts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    if trace.cost_usd is not None:
        facts.append(figures.money(trace.cost_usd, estimated=trace.cost_estimated))
    if trace.cut_short:
        facts.append(trace.cut_short)
    if trace.reached_max_turns:
        facts.append("the simulated user reached maxTurns")
    if trace.requested_model:
        facts.append(f"answered by {trace.model}")
    if trace.reused:
        facts.append("reused")
    return ", ".join(facts)


def answer(sample: Sample) -> Text:
    return block(sample.output) if sample.error is None else plain(f"The call failed: {sample.error}", "red")


def verdict(engine: str, said: Verdict) -> Text:
    if said.error is not None:
        return plain(f"{engine} could not check it: {said.error}", "red")
    if said.declined:
        return line(f"{engine}: nothing to check", "dim")
    word, colour = {True: ("pass", "green"), False: ("fail", "red"), None: ("scored", "blue")}[said.passed]
    return line(f"{engine}: {word}", colour) + (Text("  ") + block(said.reason) if said.reason else "")


def ruling(decision: Decision) -> Text:
    who = ", ".join(filter(None, (decision.at[:10], decision.by[:24])))
    word = line("✓ passed", "green") if decision.verdict == "pass" else line("✗ failed", "red")
    return word + line(f"  {who}", "dim") + (plain(f"\n  note: {decision.note}") if decision.note else "")


def earlier_decisions(output: Json, decisions: list[Decision]) -> Text | None:
    """The one most like this answer is shown as a word diff, so that a reworded answer is quick to decide."""
    if not decisions:
        return None
    text = value_text(output)
    nearest = max(reversed(decisions[-50:]), key=lambda decision: likeness(value_text(decision.output), text))
    others = [decision for decision in reversed(decisions) if decision is not nearest]
    old = value_text(nearest.output)
    if old == text:
        legend, diff = "", Text("the same answer, to an earlier wording of the question", "dim")
    elif likeness(old, text) < _REWORDED_FROM:
        legend, diff = "little in common", block(old[:_UNLIKE_SHOWN], "dim")
    else:
        legend, diff = "[-was-] {+now+}", word_diff(old, text)
    shown = [label("Nearest decided answer", legend), ruling(nearest), diff]
    if others:
        shown += [Text(), label("Other decisions", f"{len(others):,}")]
        shown += [lines(ruling(d), Text(f"  {preview(d.output)}", "dim")) for d in others[:_DECISIONS_SHOWN]]
    return lines(*shown)
