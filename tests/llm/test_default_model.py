"""OpenAI's own address is played by a proxy on loopback, which answers in its place."""

import pytest

from punica_evals_tui.importing.starting import create_starter
from punica_evals_tui.workspace.profiles import Profiles
from tests.support.project import case, passing

VERDICT = '{"score": 1, "pass": true, "reason": "fine"}'


@pytest.fixture
def at_openai(server, monkeypatch, bare):
    monkeypatch.setenv("http_proxy", server.origin)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://api.openai.com/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "k")


def settings_sent(server):
    return [{name: value for name, value in r.body.items() if name != "messages"} for r in server.requests]


def test_with_only_a_key_the_model_is_the_successor(bare, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    profile = Profiles().resolve(None)
    assert (profile.model, profile.reasoning) == ("gpt-6-luna", "none")


def test_the_starter_leaves_room_for_an_answer(bare, server, at_openai):
    create_starter(bare.root)
    result = bare.run(limit=1, samples=1)
    wanted = {"model": "gpt-6-luna", "temperature": 0.3, "max_completion_tokens": 256, "reasoning_effort": "none"}
    assert (settings_sent(server)[0], result.target["model"]) == (wanted, "gpt-6-luna")


def test_the_judge_keeps_its_temperature_and_a_class_its_own_effort(bare, server, at_openai):
    server.in_turn("an answer", VERDICT)
    bare.prompt(reasoning="high")
    bare.suite([case("a", judge="Is it fine?")], engines=["judge"])
    bare.run()
    target, judge = settings_sent(server)
    assert (target["reasoning_effort"], judge["reasoning_effort"], judge["temperature"]) == ("high", "none", 0)


def test_another_server_is_asked_for_its_only_model(bare, server):
    create_starter(bare.root)
    result = bare.run(limit=1, samples=1)
    assert settings_sent(server)[0] == {"model": "m", "temperature": 0.3, "max_tokens": 256}
    assert result.target["model"] == "m"


@pytest.mark.parametrize(("models", "said"), [(["a", "b"], "serves a, b"), ([], "lists no models")])
def test_a_server_without_one_model_needs_a_name(models, said, bare, server):
    server.models = models
    bare.prompt()
    bare.suite(passing(1))
    assert said in bare.refusal()
    assert bare.run(model="b").passed


def test_a_misspelt_profile_sends_nothing_to_the_default_server(project, server):
    project.profile({"id": "onprem-llama", "model": "llama", "baseUrl": "http://127.0.0.1:1/v1"})
    project.suite(passing(1))
    assert "Did you mean 'onprem-llama'?" in project.refusal(lambda: project.run(model="onprem-lama"))
    assert server.requests == []
    assert project.run(model="mistral").passed


def test_a_known_model_is_priced_only_on_its_vendors_service(bare, server, at_openai, monkeypatch):
    bare.prompt()
    bare.suite(passing(1))
    assert bare.run().target_spend.cost_usd == pytest.approx(10 * 0.1e-6 + 5 * 0.5e-6)
    assert bare.samples()[0].trace.cost_estimated
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert bare.run(model="gpt-6-luna").target_spend.cost_usd is None


def test_a_model_that_shuts_down_is_used_as_named_with_a_warning(bare, server, at_openai):
    bare.write(".punica/llm-profiles.yaml", {"profiles": [{"id": "mine", "model": "gpt-4o-mini"}]})
    bare.prompt()
    bare.suite(passing(1))
    assert any("gpt-4o-mini is 2027-01-14" in warning for warning in bare.run().warnings)
    assert settings_sent(server) == [{"model": "gpt-4o-mini"}]


@pytest.mark.parametrize("profile", [{"provider": "anthropic"}, {"baseUrl": "http://127.0.0.1:1/v1"}])
def test_any_other_profile_must_name_its_model(project, profile):
    project.write(".punica/llm-profiles.yaml", {"profiles": [{"id": "mine", **profile}]})
    project.suite(passing(1))
    assert "has no 'model'" in project.refusal()
