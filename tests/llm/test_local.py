"""The real model. Its exact words are never asserted."""

from punica_evals_tui.gateway import installed
from punica_evals_tui.llm.providers import local
from tests.support.project import passing

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_starter_runs_end_to_end(bare, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    bare.cli("init")
    evals = bare.evals.read_text("utf-8")
    bare.evals.write_text(evals.replace("maxTokens: 256", "maxTokens: 40"), "utf-8")  # the rest would only take time
    result = bare.run(samples=1)
    assert result.status == "completed"
    assert result.target["model"] == MODEL
    assert result.counts.answered == 23
    assert result.metrics["assert.pass"].mean > 0.3
    assert result.target_spend.output_tokens > 23
    assert result.counts.awaiting > 0


def test_a_batch_answers_as_one_at_a_time_does():
    model = local.load(MODEL, print)
    questions = [("Hi", 3), ("Name the capital of France, and say one thing about it.", 12), ("Hi", 8)]
    prompts = [model.prompt([{"role": "user", "content": text}], limit, 0, {}) for text, limit in questions]
    together, alone = {}, []
    model.generate(prompts, together.__setitem__, lambda: False)
    for prompt in prompts:
        model.generate([prompt], lambda _, completion: alone.append(completion), lambda: False)
    assert [together[index] for index in range(3)] == alone
    assert (together[0].tokens, together[0].truncated) == (3, True)


def test_a_folder_without_a_model_stops_the_run_with_the_reason(project):
    (project.root / "weights").mkdir()
    project.profile(provider="local", model="weights")
    project.suite(passing(1))
    result = project.run()
    assert (result.status, "can't be loaded" in result.reason) == ("error", True)


def test_a_missing_extra_gets_the_exact_command(project, monkeypatch):
    monkeypatch.setattr(installed, "find_spec", lambda name: name == "pip")
    project.profile(provider="local")
    project.suite(passing(1))
    assert "-m pip install 'pillow" in project.refusal()
