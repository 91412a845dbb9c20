"""Runs prompts, providers and assertions that were written for promptfoo, by its rules.

`answer` is a target and `score` is a check. Each piece of JavaScript or Python runs in a process of its own, through
call_node.mjs or call_python.py. `punica-evals import` wrote these files, and they are yours to change.
"""

import asyncio
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol, TypeAlias
from urllib.parse import quote

import yaml
from jinja2 import ChainableUndefined, Template, Undefined
from jinja2.sandbox import SandboxedEnvironment

Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
Object: TypeAlias = dict[str, Json]

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
_HOW_TO_GRADE = "Grade the output by the rubric. Reply in JSON, with reason, pass (true or false) and score (0 to 1)."
_WHAT_TO_GRADE = "<Output>\n{{ output }}\n</Output>\n<Rubric>\n{{ rubric }}\n</Rubric>"
GRADING_PROMPT = json.dumps([{"role": "system", "content": _HOW_TO_GRADE}, {"role": "user", "content": _WHAT_TO_GRADE}])


class Gateway(Protocol):
    async def invoke(self, capability: str, payload: Json, /) -> Json: ...


class CodeFailed(Exception):
    """The user's JavaScript or Python threw."""


# Templates, as Nunjucks fills them


class _List(list[object]):
    def __bool__(self) -> bool:
        return True  # in JavaScript an empty list is true


class _Dict(dict[str, object]):
    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[tuple[str, object]]:  # type: ignore[override]
        return iter(self.items())  # as in {% for key, value in object %}


class _Nunjucks(SandboxedEnvironment):
    def getattr(self, obj: object, attribute: str) -> object:
        if isinstance(obj, dict):
            return obj.get(attribute, self.undefined(name=attribute))
        if isinstance(obj, str | list):
            return len(obj) if attribute == "length" else self.undefined(name=attribute)
        return super().getattr(obj, attribute)


def printed(value: object) -> str:
    """As JavaScript turns a value into text."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(printed, value))
    if isinstance(value, dict):
        return "[object Object]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value) if isinstance(value, bool) else str(value)


def dump(value: object, indent: int | None = None) -> str:
    if isinstance(value, Undefined):
        return ""
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))


def _join(items: list[Json], between: str = "", key: str | None = None) -> str:
    return between.join(printed(_object(item).get(key) if key else item) for item in items)


def _as_in_javascript(value: Json) -> object:
    if isinstance(value, dict):
        return _Dict({key: _as_in_javascript(item) for key, item in value.items()})
    return _List(map(_as_in_javascript, value)) if isinstance(value, list) else value


NUNJUCKS = _Nunjucks(undefined=ChainableUndefined, finalize=printed, keep_trailing_newline=True)
NUNJUCKS.globals["null"] = None
# Jinja's other filters give something else than Nunjucks' of the same name, so a template with one is refused.
_ALIKE = "capitalize d default e escape first float indent int last length list replace safe sort trim wordcount"
NUNJUCKS.filters = {name: NUNJUCKS.filters[name] for name in _ALIKE.split()} | {
    "dump": dump,
    "load": lambda text: _as_in_javascript(json.loads(text)),
    "string": printed,
    "upper": lambda value: printed(value).upper(),
    "lower": lambda value: printed(value).lower(),
    "title": lambda value: " ".join(word.capitalize() for word in printed(value).split(" ")),
    "urlencode": lambda value: quote(printed(value), safe="!*'()"),
    "join": _join,
}


@cache
def _compiled(template: str) -> Template:
    return NUNJUCKS.from_string(template)


def is_template(text: str) -> bool:
    """promptfoo sends a text as it is where a tag is opened and not closed."""
    return bool(re.search(r"\{[{%#]", text)) and not re.search(r"(?m)\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", text)


def fill(template: Json, variables: Object) -> Json:
    """Fills a text, or each text in a list or an object."""
    if isinstance(template, dict):
        return {key: fill(item, variables) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, variables) for item in template]
    if isinstance(template, str) and is_template(template):
        return _compiled(template).render({name: _as_in_javascript(value) for name, value in variables.items()})
    return template


def fill_prompt(template: str, variables: Object) -> str:
    """A prompt that is JSON is filled text by text, so that a quote in a variable can't break it."""
    try:
        structure = json.loads(template)
    except ValueError:
        return printed(fill(template, variables))
    return dump(fill(structure, variables), 2)


def messages_of(prompt: str) -> list[Json]:
    with suppress(ValueError):
        listed = yaml.safe_load(prompt) if prompt.strip().startswith("- role:") else json.loads(prompt)
        if isinstance(listed, list) and listed and all(isinstance(item, dict) and "role" in item for item in listed):
            return listed
    return [{"role": "user", "content": prompt}]


def prompt_in(file: Path) -> str:
    text = file.read_text("utf-8-sig")
    if file.suffix in (".yaml", ".yml"):
        with suppress(yaml.YAMLError):
            return dump(yaml.safe_load(text))
    return text.strip() if file.suffix == ".txt" else text


# The target


async def answer(variables: Object, params: Object, gateway: Gateway) -> Object:
    """`params` holds one prompt and one provider. The reply's `output` is the answer."""
    provider = _object(params["provider"])
    if "promptCode" in params:
        context: Object = {"vars": variables, "provider": {"id": provider.get("id")}, "config": {}}
        made = await _run_code(_object(params["promptCode"]), {"context": context}, params)
        made = made.get("prompt", made) if isinstance(made, dict) else made
        template = made if isinstance(made, str) else dump(made)
    elif "promptFile" in params:
        template = prompt_in(ROOT / str(params["promptFile"]))
    else:
        template = str(params["prompt"])
    prompt = fill_prompt(template, variables)
    reply = await _ask(provider, prompt, variables, params, gateway)
    if reply.get("error") or reply.get("output") is None:
        raise CodeFailed(str(reply.get("error") or "the provider gave no output"))
    if "transform" in params:
        given: Object = {"output": reply["output"], "context": {"vars": variables, "prompt": {"raw": template}}}
        reply["output"] = await _run_code(_object(params["transform"]), given, params)
        if reply["output"] is None:
            raise CodeFailed("the transform gave no value")
    tokens = _object(reply.get("tokenUsage"))
    usage = {"inputTokens": tokens.get("prompt", 0), "outputTokens": tokens.get("completion", 0)} if tokens else None
    return reply | {"prompt": prompt, "usage": usage, "cost": reply.get("cost")}


async def _ask(provider: Object, prompt: str, variables: Object, params: Object, gateway: Gateway) -> Object:
    if "http" in provider:
        return await _ask_service(provider, prompt, variables, params, gateway)
    if "id" not in provider:  # a model, with its settings
        said = _object(await gateway.invoke("llm.chat", {"messages": messages_of(prompt), **provider}))
        if said.get("finishReason") == "length":
            raise CodeFailed("the answer was cut off by maxTokens")
        return {"output": said["output"]}
    options: Object = {"id": provider["id"], "config": _with_environment(provider.get("config", {}))}
    context: Object = {"vars": variables, "prompt": {"raw": prompt, "label": prompt}}
    if isinstance(command := provider.get("exec"), list):
        stdout = await _run([*map(str, command), prompt, dump(options), dump(context)], "", params)
        return {"output": stdout.strip()}
    if "code" in provider:
        given: Object = {"prompt": prompt, "options": options, "context": context}
        return _object(await _run_code(_object(provider["code"]), given, params))
    return {"output": prompt}  # echo


async def _ask_service(provider: Object, prompt: str, variables: Object, params: Object, gateway: Gateway) -> Object:
    variables = variables | {"prompt": prompt}
    sent: Json = prompt
    if "transformRequest" in provider:
        given: Object = {"prompt": prompt, "vars": variables, "context": {"vars": variables}}
        sent = await _run_code(_object(provider["transformRequest"]), given, params)
    template = _with_environment(provider["body"])
    if isinstance(sent, dict):
        body: Json = _object(template) | sent
    else:
        body = _body(template, variables | {"prompt": sent}, is_raw="isRaw" in provider)
    reply = await gateway.invoke(str(provider["http"]), variables | {"body": body or {}})
    if "transformResponse" in provider:
        text = reply if isinstance(reply, str) else dump(reply)
        given = {"json": None if isinstance(reply, str) else reply, "text": text, "context": {}}
        reply = await _run_code(_object(provider["transformResponse"]), given, params)
        if isinstance(reply, dict) and reply.keys() & {"output", "error"}:
            return reply
    return {"output": reply}


def _body(template: Json, variables: Object, *, is_raw: bool) -> Json:
    """`is_raw` is for the body of a whole `request`, in which a text always stays a text."""
    if not isinstance(template, str):
        return fill(template, variables) if is_raw else with_json_parsed(fill(template, variables))
    escaped: Object = {name: dump(text)[1:-1] for name, text in variables.items() if isinstance(text, str)}
    for values in [variables | escaped] if is_raw else [variables, variables | escaped]:
        with suppress(ValueError):
            parsed: Json = json.loads(printed(fill(template, values)))
            return parsed
    raise CodeFailed("the body is not JSON once it is filled")


def _with_environment(value: Json) -> Json:
    """With the value of each ${NAME} that is set."""
    if isinstance(value, dict):
        return {key: _with_environment(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_environment(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), value)
    return value


def with_json_parsed(value: Json) -> Json:
    """In a request's body, promptfoo sends a text that holds an object or a list as that value."""
    if isinstance(value, dict):
        return {key: with_json_parsed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_json_parsed(item) for item in value]
    if isinstance(value, str) and value.strip().startswith(("{", "[")):
        with suppress(ValueError):
            parsed: Json = json.loads(value)
            return parsed
    return value


# The check


async def score(payload: Object, gateway: Gateway) -> Object | None:
    """Scores `expect.promptfoo`: a set of assertions, with their weights, thresholds and transforms."""
    assertions = _object(payload["expect"]).get("promptfoo")
    if assertions is None:
        return None
    passed, mean, reason = await _grade(_object(assertions), payload["output"], payload, gateway)
    return {"pass": passed, "scores": {"promptfoo.pass": float(passed), "promptfoo.score": mean}, "reason": reason}


async def _grade(assertion: Object, output: Json, payload: Object, gateway: Gateway) -> tuple[bool, float, str]:
    """Whether it passes, its score, and why it fails."""
    context, threshold = _context(assertion, payload), _number(assertion.get("threshold"))
    try:
        if "transform" in assertion:
            output = await _run_code(_object(assertion["transform"]), {"output": output, "context": context}, payload)
            if output is None:
                raise CodeFailed("the transform gave no value")
        if isinstance(members := assertion.get("all"), list):
            return await _grade_all([*map(_object, members)], threshold, output, payload, gateway)
        if "code" in assertion:
            code = _object(assertion["code"])
            result = await _run_code(code, {"output": output, "context": context}, payload)
            passed, value, reason = _read_result(result, threshold, is_python=code["language"] == "python")
        elif "grader" in assertion:
            passed, value, reason = await _ask_grader(assertion, output, payload, gateway)
        else:
            passed, value, reason = await _ask_engine(assertion, output, payload, gateway)
            passed = passed and (threshold is None or value >= threshold)
    except CodeFailed as error:
        return False, 0.0, str(error)  # also in a not- form
    if assertion.get("not"):
        return not passed, 1 - value if "code" not in assertion or isinstance(result, bool) else value, "it holds"
    return passed, value, reason


async def _grade_all(
    members: list[Object], threshold: float | None, output: Json, payload: Object, gateway: Gateway
) -> tuple[bool, float, str]:
    total = weights = 0.0
    reasons = []
    for member in members:
        passed, value, reason = await _grade(member, output, payload, gateway)
        weight = _number(member.get("weight")) or 1
        total, weights = total + value * weight, weights + weight
        if not passed:
            reasons.append(reason)
    mean = total / weights if weights else 0.0
    if threshold is None:
        return not reasons, mean, "; ".join(reasons)
    if mean >= threshold:
        return True, mean, ""
    return False, mean, "; ".join([f"the score is {mean:.2f}, below {threshold:g}", *reasons])


async def _ask_engine(assertion: Object, output: Json, payload: Object, gateway: Gateway) -> tuple[bool, float, str]:
    engine = str(assertion.get("engine", "assert"))
    asked = {name: payload[name] for name in ("caseId", "suite", "target")} | _object(assertion.get("options"))
    asked |= {"output": output if isinstance(output, str) else dump(output), "expect": assertion["expect"]}
    verdict = _object(await gateway.invoke(f"evals.{engine}.score", asked))
    metric = {"assert": "assert.pass", "judge": "judge.score", "similarity": "similarity.cosine"}[engine]
    return verdict["pass"] is True, _number(_object(verdict["scores"])[metric]) or 0.0, str(verdict.get("reason", ""))


async def _ask_grader(assertion: Object, output: Json, payload: Object, gateway: Gateway) -> tuple[bool, float, str]:
    """A rubric that code grades, or that has a prompt of its own. A grader that fails gives no verdict."""
    variables = _object(_context(assertion, payload)["vars"])
    variables = variables | {
        "output": output if isinstance(output, str) else dump(output),
        "rubric": assertion["rubric"],
    }
    prompt = fill_prompt(str(assertion.get("rubricPrompt", GRADING_PROMPT)), variables)
    try:
        reply = await _ask(_object(assertion["grader"]), prompt, variables, payload, gateway)
    except CodeFailed as error:
        raise RuntimeError(f"the grader failed: {error}") from None
    grade, threshold = _first_object(reply.get("output")), _number(assertion.get("threshold"))
    verdict, value = grade.get("pass"), _number(grade.get("score"))
    if verdict is None and value is None:
        raise RuntimeError(f"the grader gave no `pass` or `score`: {str(reply.get('error') or reply)[:200]}")
    passed = verdict is None or str(verdict).lower() in ("true", "yes", "pass", "y")
    value = float(passed) if value is None else value
    if threshold is not None:
        passed = passed and value >= threshold
    elif verdict is None:
        passed = value > 0
    return passed, value, str(grade.get("reason") or "the grader's verdict is a fail")


def _first_object(said: Json) -> Object:
    if not isinstance(said, str):
        return _object(said)
    for brace in re.finditer(r"\{", said):
        with suppress(ValueError):
            return _object(json.JSONDecoder().raw_decode(said, brace.start())[0])
    return {}


def _read_result(result: Json, threshold: float | None, *, is_python: bool) -> tuple[bool, float, str]:
    if is_python and isinstance(result, str):
        with suppress(ValueError):
            result = json.loads(result if result.startswith("{") else result.lower())
    if isinstance(result, bool):
        return result, float(result), "the code returned false"
    if isinstance(result, int | float):
        return result > 0 if threshold is None else result >= threshold, result, f"the code returned {result:g}"
    fields = _object(result)
    passed, value = fields.get("pass", fields.get("pass_") if is_python else None), _number(fields.get("score"))
    if not isinstance(passed, bool) or value is None:
        raise CodeFailed("the code must return true or false, a number, or {pass, score, reason}")
    if is_python and threshold is not None and value < threshold:
        passed = False
    return passed, value, str(fields.get("reason") or "the code's verdict is a fail")


def _context(assertion: Object, payload: Object) -> Object:
    call = _object(_object(payload["target"]).get("call"))
    reply, variables = _object(call.get("response")), call.get("input")
    prompt = reply.get("prompt")
    if isinstance(messages := call.get("messages"), list):
        sent = messages[:-1]
        prompt = _object(sent[0]).get("content") if len(sent) == 1 else dump(sent, 2)
    test: Object = {"vars": variables, **_object(_object(_object(payload["expect"])["promptfoo"]).get("test"))}
    context: Object = {"vars": variables, "prompt": prompt, "test": test, "config": assertion.get("config")}
    return context | {"providerResponse": reply or {"output": payload["output"]}, "metadata": reply.get("metadata")}


# Running the user's code


async def _run_code(code: Object, arguments: Object, settings: Object) -> Json:
    """`code` is {language, source} or {language, file, function}. It gets `arguments` in their order."""
    if code["language"] == "javascript":
        command = ["node", str(HERE / "call_node.mjs")]
    else:
        python = str(settings.get("python", "python3"))
        command = [str(ROOT / python) if "/" in python else python, str(HERE / "call_python.py")]
    said = await _run(command, json.dumps(code | {"arguments": arguments}), settings)
    # The code may print too, so the reply is the last line.
    reply: Object = json.loads(said.rstrip().rpartition("\n")[2])
    if "error" in reply:
        raise CodeFailed(str(reply["error"]))
    return reply.get("result")


async def _run(command: list[str], given: str, settings: Object) -> str:
    pipe, folder = asyncio.subprocess.PIPE, ROOT / str(settings.get("folder", "."))
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder)
    try:
        said, complaint = await process.communicate(given.encode())
    finally:
        with suppress(ProcessLookupError):
            process.kill()  # after a time-out
    if process.returncode:
        raise RuntimeError(
            f"{command[0]} exited with {process.returncode}: {complaint.decode(errors='replace')[-500:]}"
        )
    return said.decode(errors="replace")


def _object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def _number(value: Json) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
