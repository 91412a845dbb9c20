"""promptfoo's assertions as an `expect`.

What our engines can say becomes their keys. Code, transforms and weighted scores go under `expect.promptfoo`, where
the adapter reads them.
"""

import re
from dataclasses import dataclass, field

import regex

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, list_or_empty
from punica_evals_tui.datatypes.jsontext import as_text, json_or_text
from punica_evals_tui.importing.promptfoo.adapter.adapter import printed
from punica_evals_tui.importing.promptfoo.config import (
    FILE,
    JAVASCRIPT,
    Node,
    Project,
    file_and_function,
    filled,
    variables_in,
)
from punica_evals_tui.importing.promptfoo.providers import Providers
from punica_evals_tui.workspace.yamlfile import parse_yaml

ADAPTER_KEY = "promptfoo"
_KEYS = ("type", "value", "threshold", "weight", "transform", "config", "provider", "rubricPrompt", "assert")
_REFUSED_KEYS = ("contextTransform", "normalizeUnicode")
_TEXT = re.compile(r"(i?)contains(-all|-any)?")
_RUBRICS = {
    "llm-rubric": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The answer does not contradict this statement: {}",
    "model-graded-factuality": "The answer does not contradict this statement: {}",
}
# Every type that promptfoo knows in a cell. After any other word, a colon is part of the expected text.
_TYPE_IN_CELL = re.compile(
    r"((?:not-)?(?:i?contains(?:-(?:all|any|html|json|sql|xml))?|is-(?:html|json|refusal|sql|xml|valid-[a-z-]+)"
    r"|equals|regex|starts-with|levenshtein|latency|cost|word-count|javascript|python|ruby|webhook|finish-reason"
    r"|similar(?::cosine|:dot|:euclidean)?|bleu|gleu|meteor|rouge-[lns]|perplexity(?:-score)?|classifier|moderation"
    r"|(?:llm|search|agent)-rubric|g-eval|pi|factuality|model-graded-(?:closedqa|factuality)|guardrails|skill-used"
    r"|(?:answer|conversation)-relevance|context-(?:faithfulness|recall|relevance)|tool-call-f1"
    r"|trace-(?:error-spans|span-count|span-duration)|trajectory:[a-z-]+))"
    r"(?:\(([0-9]+(?:\.[0-9]+)?)\))?(?::(.*))?",
    re.DOTALL,
)
_OTHER_NAMES_IN_CELL = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLDS_IN_CELL = {"levenshtein": 0.75, "latency": 0.75, "cost": 0.75, "similar": 0.8}
_LIST_ITEM = re.compile(r'\s*(?:"((?:\\["\\]|""|[^"])*)"\s*|(?!\s*")([^,]*))(?:,|\Z)')
_REGEX_PIECE = re.compile(r"\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\{,|.", re.DOTALL)
_REGEX_PIECES = {"$": r"\Z", ".": r"[^\r\n]", "[^]": r"[\s\S]", "{,": r"\{,", r"\k": r"\g"}


@dataclass
class Assertions:
    """Translates the assertions of a config's tests, and gathers the engines that they need."""

    project: Project
    providers: Providers
    # By name, each as an entry of the suite's `engines`.
    engines: dict[str, JsonObject] = field(default_factory=dict)

    def expect_for(self, test: Node, assertions: list[Node], variables: JsonObject, options: Node) -> JsonObject:
        """`options` are the test's, with those of `defaultTest` under them."""
        whole = self._set(assertions, variables, options)
        if (threshold := test["threshold"].number()) is not None and assertions:
            whole["threshold"] = threshold
        for key in ("transform", "postprocess"):
            if options[key].value and assertions:
                whole["transform"] = self.project.code(options[key], "javascript", "get_transform")
        expect, rest = self._shared_out(_members(whole))
        if rest:
            expect[ADAPTER_KEY] = whole if rest == [whole] else {"all": [*rest]}
        return expect

    def _set(self, assertions: list[Node], variables: JsonObject, options: Node) -> JsonObject:
        members: list[Json] = []
        for node in assertions:
            if node["weight"].number() == 0:
                self.project.notes.append(f"left out the assertion at {node.place}, which can't fail at weight 0")
            else:
                members.append(self._one(node, variables, options))
        return {"all": members}

    def _one(self, node: Node, variables: JsonObject, options: Node) -> JsonObject:
        """In the form that the adapter reads."""
        self.project.only_keys(node, _KEYS, _REFUSED_KEYS)
        written = node["type"].text()
        kind, is_negated = written.removeprefix("not-"), written.startswith("not-")
        made: JsonObject
        if kind == "assert-set":
            made = self._set(node["assert"].entries(), variables, options)
        elif kind in ("javascript", "python"):
            made = self._code(node, kind, variables)
        elif kind in _RUBRICS or kind in ("similar", "similar:cosine"):
            made = self._by_model(node, kind, self._value(node["value"], variables), options)
        else:
            check = _check(node, kind, self._value(node["value"], variables))
            made, is_negated = {"expect": _negated(check) if is_negated else check}, False
        if node["threshold"].number() is not None and (kind in _RUBRICS or "expect" not in made):
            made["threshold"] = node["threshold"].value
        if node["weight"].number() not in (None, 1):
            made["weight"] = node["weight"].value
        if node["transform"].value:
            made["transform"] = self.project.code(node["transform"], "javascript", "get_transform")
        if is_negated:
            made["not"] = True
        return made

    def _code(self, node: Node, language: str, variables: JsonObject) -> JsonObject:
        source = node["value"].holding(filled(node["value"].text(), variables, node["value"]))
        code = self.project.code(source, language, "get_assert")
        if "source" in code and language == "javascript":
            code |= {"source": source.text().rstrip(), "linesNeedReturn": True}
        return {"code": code, "config": node["config"].value} if node["config"].value else {"code": code}

    def _by_model(self, node: Node, kind: str, value: Json, options: Node) -> JsonObject:
        if not value or isinstance(value, dict) or (isinstance(value, list) and kind in _RUBRICS):
            raise node.unsupported(f"`{kind}` needs a text as its value")
        named = node["provider"] if node["provider"].value else options["provider"]
        if kind in _RUBRICS:
            rubric = _RUBRICS[kind].format(printed(value).strip())
            prompt = node["rubricPrompt"] if node["rubricPrompt"].value else options["rubricPrompt"]
            program = self.providers.grading_program(named)
            if (prompt.value or program) and kind != "llm-rubric":
                raise node.unsupported(f"`{kind}` can't be graded by code, or with a `rubricPrompt`")
            if prompt.value or program:
                made: JsonObject = {"rubric": rubric, "grader": program or self.providers.judge(named)}
                return made | {"rubricPrompt": self._rubric_prompt(prompt)} if prompt.value else made
            return {"engine": "judge", "expect": {"judge": rubric}, "options": self.providers.judge(named)}
        least = node["threshold"].number()
        expect: JsonObject = {"reference": value, "minCosine": 0.75 if least is None else least}
        measured: JsonObject = {"measures": ["cosine"], "model": self.providers.embedder(named)}
        return {"engine": "similarity", "expect": expect, "options": measured}

    def _rubric_prompt(self, node: Node) -> str:
        text = as_text(node.value)
        if text.startswith(FILE):
            if file_and_function(text)[0].endswith((".py", *JAVASCRIPT)):
                raise node.unsupported("this `rubricPrompt` comes from code, which importing doesn't run")
            text = self.project.files(node)[0].read_text(limits.PROMPT_BYTES)
        if "output" not in variables_in(json_or_text(text), node):
            raise node.unsupported("this `rubricPrompt` doesn't show the grader the {{ output }}")
        return text

    def _value(self, node: Node, variables: JsonObject) -> Json:
        if isinstance(node.value, list):
            return [self._value(entry, variables) for entry in node.entries()]
        if not isinstance(node.value, str):
            return node.value
        if not node.value.startswith(FILE):
            return filled(node.value, variables, node)
        if file_and_function(node.value)[0].endswith((".py", ".rb", *JAVASCRIPT)):
            raise node.unsupported("this value comes from code, which importing doesn't run")
        if (loaded := self.project.loaded(node)) is not node:
            return loaded.value
        return self.project.files(node)[0].read_text(limits.PROMPT_BYTES).strip()

    def _shared_out(self, members: list[JsonObject]) -> tuple[JsonObject, list[JsonObject]]:
        """All of them must pass. Gives the keys for our engines, and the assertions that only the adapter can score."""
        checks, rest = [], []
        expect: JsonObject = {}
        # A judge would take the reference of `similar` for the right answer.
        has_rubric = any(member.get("engine") == "judge" for member in members)
        for member in members:
            inner, options, engine = member.get("expect"), member.get("options"), member.get("engine")
            if not isinstance(inner, dict) or member.keys() & {"transform", "threshold", "not"}:
                rest.append(member)
            elif not isinstance(options, dict):
                checks.append(inner)
            elif engine == "judge":
                expect[self._judge_for(options, expect)] = inner["judge"]
            elif has_rubric or "reference" in expect or not self._takes("similarity", "similarity", options):
                rest.append(member)
            else:
                expect |= inner
        if checks or not (expect or rest):
            self.engines.setdefault("assert", {"id": "assert"})
        return _joined(checks) | expect, rest

    def _judge_for(self, options: JsonObject, expect: JsonObject) -> str:
        """Each of a case's rubrics gets a judge of its own, and the key of `expect` that has that judge's name."""
        name, number = "judge", 1
        while name in expect or not self._takes(name, "judge", options | ({"rubricKey": name} if number > 1 else {})):
            number += 1
            name = f"judge{number}"
        return name

    def _takes(self, name: str, engine: str, options: JsonObject) -> bool:
        """Lists the engine under that name, unless the name is in use with other options."""
        entry: JsonObject = {"id": engine}
        if name != engine:
            entry["as"] = name
        if options:
            entry["options"] = options
        return self.engines.setdefault(name, entry) == entry


def from_cell(cell: str) -> JsonObject:
    """The assertion that an `__expected` cell stands for."""
    word, colon, rest = cell.partition(":")
    if colon and word in _OTHER_NAMES_IN_CELL:
        return {"type": _OTHER_NAMES_IN_CELL[word], "value": rest.strip()}
    if cell.startswith(FILE) and re.search(r"\.(py|[cm]?[jt]s)(:\w+)?$", cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if not (parts := _TYPE_IN_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    threshold = float(parts[2]) if parts[2] else _THRESHOLDS_IN_CELL.get(parts[1].removeprefix("not-"))
    return {"type": parts[1], "value": (parts[3] or "").strip() or None, "threshold": threshold}


def _members(assertion: JsonObject) -> list[JsonObject]:
    """A set that only needs all of its members to pass is those members."""
    if "all" not in assertion or assertion.keys() & {"threshold", "transform"}:
        return [assertion]
    return [
        inner for member in list_or_empty(assertion["all"]) if isinstance(member, dict) for inner in _members(member)
    ]


def _check(node: Node, kind: str, value: Json) -> JsonObject:
    """The keys of `assert` that mean the same."""
    threshold = node["threshold"].number()
    if kind in ("latency", "cost"):
        if threshold is None:
            raise node.unsupported(f"`{kind}` needs a threshold")
        return {"maxLatencyMs" if kind == "latency" else "maxCostUsd": threshold}
    if kind in ("is-json", "contains-json"):
        schema = parse_yaml(value, str(node.place)).data if isinstance(value, str) else value
        if schema and not isinstance(schema, dict):
            raise node.unsupported(f"the value of `{kind}` is no JSON Schema")
        if kind == "contains-json":
            return {"containsJson": schema or True, "match": "exact"}
        return {"jsonSchema": schema, "match": "exact"} if schema else {"json": True, "match": "exact"}
    text_check = _TEXT.fullmatch(kind)
    if not text_check and kind not in ("equals", "starts-with", "regex", "levenshtein", "word-count"):
        raise node.unsupported(f"promptfoo's `{clip(kind, 40)}` has no counterpart here")
    if value is None or value == [] or (value == "" and kind != "equals"):
        raise node.unsupported(f"`{kind}` has no value")
    if kind == "word-count":
        return _word_count(node["value"].holding(value))
    if kind == "equals":
        # A list would mean any of its items.
        wanted: Json = [value] if isinstance(value, list) else value if isinstance(value, dict) else printed(value)
        return {"equals": wanted, "match": "exact"}
    if text_check and text_check[2]:
        items = [printed(item) for item in value] if isinstance(value, list) else _split(printed(value), node)
    else:
        items = [node["value"].holding(value).text()]
    if "" in items:
        raise node.unsupported(f"`{kind}` looks for an empty text, which every answer has")
    if text_check:
        key = "containsAny" if text_check[2] == "-any" else "contains"
        return {key: [*items], "match": "ignoreCase" if text_check[1] else "exact"}
    if kind == "levenshtein":
        return {"near": {"text": items[0], "maxEdits": 5 if threshold is None else int(threshold)}}
    pattern = "^" + regex.escape(items[0], literal_spaces=True) if kind == "starts-with" else _pattern(items[0], node)
    return {"regex": pattern, "match": "exact"}


def _word_count(node: Node) -> JsonObject:
    """promptfoo counts any run between spaces, also a lone dash, which `maxWords` doesn't."""
    if isinstance(node.value, dict):
        least, most = node["min"].number() or 0, node["max"].number()
    elif node.text().isdecimal():
        least = most = int(node.text())
    else:
        raise node.wrong("a number, or {min, max}")
    return {"regex": rf"^\s*+(?:\S++\s*+){{{least:.0f},{'' if most is None else int(most)}}}\Z", "match": "exact"}


def _split(text: str, node: Node) -> list[str]:
    """At commas. An item in double quotes may hold commas, and quotes that are doubled or follow a backslash."""
    items, at = [], 0
    while at < len(text):
        if not (item := _LIST_ITEM.match(text, at)):
            raise bad(f"the quotes in '{clip(text, 40)}' don't enclose a whole item", "Correct them.", node.place)
        if item[1] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', r"\1\2", item[1]))
        elif item[2].strip():
            items.append(item[2].strip())
        at = item.end()
    return items or [""]


def _pattern(javascript: str, node: Node) -> str:
    """A JavaScript pattern, as ours must be written to match the same."""
    pattern = "".join(map(_pattern_piece, _REGEX_PIECE.findall(javascript)))
    if re.search(r"\\[dwbDWB]", pattern):
        pattern = f"(?a){pattern}"
    try:
        if re.match(r"\(\?[a-z]+\)", javascript):
            raise regex.error("JavaScript has no flags inside a pattern, so promptfoo always fails it")
        compiled = regex.compile(pattern)
    except regex.error as error:
        raise node.unsupported(f"/{clip(javascript, 60)}/ is not a valid pattern ({error})") from None
    if compiled.search("") and compiled.search("a\n b"):
        raise node.unsupported(f"/{clip(javascript, 60)}/ matches every answer, so it checks nothing")
    return pattern


def _pattern_piece(piece: str) -> str:
    if piece in _REGEX_PIECES:
        return _REGEX_PIECES[piece]
    if piece.startswith("["):
        return "[" + re.sub(r"(\\.)|\[", lambda found: found[1] or r"\[", piece[1:])
    # In JavaScript, a backslash before any other letter means nothing.
    return piece[1] if re.fullmatch(r"\\[aeghijl-mopqyzAC-RT-VX-Z]", piece) else piece


def _negated(check: JsonObject) -> JsonObject:
    items = check.get("containsAny") or check.get("contains")
    if isinstance(items, list) and ("containsAny" in check or len(items) == 1):
        return {"excludes": items, "match": check["match"]}
    return {"not": check}


def _joined(checks: list[JsonObject]) -> JsonObject:
    """One object for each way of matching. What doesn't fit into the first goes under `all`."""
    groups: list[JsonObject] = []
    for check in checks:
        (key,) = check.keys() - {"match"}
        fitting = (
            group
            for group in groups
            if check.get("match", group.get("match")) == group.get("match")
            and (key not in group or key in ("contains", "excludes"))
        )
        if (group := next(fitting, None)) is None:
            groups.append(dict(check))
        else:
            group[key] = list_or_empty(group[key]) + list_or_empty(check[key]) if key in group else check[key]
    if len(groups) > 1:
        return groups[0] | {"all": [*groups[1:]]}
    return groups[0] if groups else {}
