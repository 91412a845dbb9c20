"""A real tokenizer with templates of our own; what the model writes is scripted."""

import pytest

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.llm.providers import local, local_model
from punica_evals_tui.llm.providers.local_tools import split_calls, why_no_tools

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}CALL{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TAGGED = "<tool_call>{{ call.function | tojson }}</tool_call>"


async def test_a_model_whose_template_has_no_tools_says_so_before_any_call(project, connect):
    project.profile(provider="local", model=MODEL)
    with pytest.raises(BadInput, match="can't take tools: its chat template has no place"):
        connect().require_tools()


@pytest.mark.parametrize(
    ("call", "readable"),
    [(TAGGED, True), ("{{ [call.function] | tojson }}", True), ("<function={{ call.function.name }}>", False)],
)
def test_a_template_counts_only_if_its_calls_can_be_read(call, readable, monkeypatch):
    tokenizer = local.load(MODEL, print).tokenizer
    monkeypatch.setattr(tokenizer, "chat_template", TEMPLATE.replace("CALL", call))
    assert (why_no_tools(tokenizer) is None) == readable


async def test_two_steps_through_the_template(project, connect, ask, monkeypatch):
    loaded, prompts = local.load(MODEL, print), []
    call = '<tool_call>{"name": "shop_find", "arguments": {"id": %d}}</tool_call>'
    script = [f"<think>or {call % 9}</think>{call % 1}\n{call % 2}", "Both came."]

    def generate(batch, finished, stopped):
        prompts.append(loaded.tokenizer.decode(batch[0].tokens))
        finished(0, local_model.Completion(script.pop(0), 5, False))

    monkeypatch.setattr(loaded.tokenizer, "chat_template", TEMPLATE.replace("CALL", TAGGED))
    monkeypatch.setattr(loaded, "generate", generate)
    project.profile(provider="local", model=MODEL)
    model, tools, question = connect(), [{"name": "shop.find"}], {"role": "user", "content": "q"}
    model.require_tools()
    first = await ask(model, [question], tools=tools, outputSchema={"type": "object"})
    assert [made["function"] for made in first["toolCalls"]] == [
        {"name": "shop.find", "arguments": f'{{"id": {n}}}'} for n in (1, 2)
    ]
    results = [{"role": "tool", "tool_call_id": made["id"], "content": "sent"} for made in first["toolCalls"]]
    assert (await ask(model, [question, first["message"], *results], tools=tools))["output"] == "Both came."
    assert f"{call % 1}{call % 2}<|im_end|>\n<|im_start|>tool\nsent" in prompts[1]
    assert "outputSchema was dropped" in model.warnings[0]


@pytest.mark.parametrize(
    ("text", "rest", "functions"),
    [
        ('{"name": "a", "parameters": {"b": 1}}', "", [{"name": "a", "arguments": {"b": 1}}]),
        ('Well. <tool_call>{"name": "a"}', "Well.", [{"name": "a", "arguments": {}}]),
        ('<tool_call>{"name": "a", "arg</tool_call>', "", [{"name": "a", "arguments": '{"name": "a", "arg'}]),
        ('{"name": "Ada", "age": 36}', '{"name": "Ada", "age": 36}', []),
        ("[]", "[]", []),
    ],
)
def test_reading_calls_from_text(text, rest, functions):
    said, calls = split_calls(text)
    assert (said, [{"name": call.name, "arguments": call.arguments} for call in calls]) == (rest, functions)
