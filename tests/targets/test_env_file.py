import os

import pytest

from punica_evals_tui.operations.editing import staleness
from punica_evals_tui.workspace import git
from punica_evals_tui.workspace.environment import Environment
from tests.support.project import case, unused_port


@pytest.fixture
def unnamed(project):
    """Its only profile leaves the address to OPENAI_BASE_URL."""
    project.write(".punica/llm-profiles.yaml", {"profiles": [{"id": "p", "model": "m"}]})
    project.suite([case("a")])
    return project


def test_it_supplies_the_address_and_the_key_and_is_read_for_each_run(unnamed, server):
    before = dict(os.environ)
    for key in ("first-key-123", "second-key-456"):
        unnamed.write(".env", f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY={key}\n")
        assert unnamed.run().env_names == ["OPENAI_API_KEY", "OPENAI_BASE_URL"]
        assert server.requests[-1].headers["authorization"] == f"Bearer {key}"
    assert staleness(unnamed.results(), unnamed.state()).parts == []
    assert dict(os.environ) == before


def test_capabilities_see_it_and_the_real_environment_wins(project, monkeypatch):
    monkeypatch.setenv("BOTH", "real")
    project.write(".env", "BOTH=file\nONLY=file\nSHOP_TOKEN=file-secret-12345\n")
    project.capability("py", "import os\ndef f(p): return ' '.join(os.environ[name] for name in p.split())")
    project.capability("sh", command=["sh", "-c", "echo $BOTH $ONLY $SHOP_TOKEN"])
    for target in ("py", "sh"):
        project.suite([case("a", "BOTH ONLY SHOP_TOKEN")], target=target)
        assert project.run().env_names == ["ONLY", "SHOP_TOKEN"]
        assert project.samples()[0].output == "real file [redacted]"
    assert "ONLY" not in os.environ and "file-secret" not in project.stored()


@pytest.mark.parametrize(
    ("more", "profile"),
    [("", {}), ("OPENAI_API_KEY=own", {}), ("", {"apiKeyEnv": "OTHER_KEY"}), ("K=${OTHER_KEY}", {"apiKeyEnv": "K"})],
)
def test_its_base_url_does_not_hold_for_a_key_from_outside(project, server, monkeypatch, more, profile):
    monkeypatch.setenv("OTHER_KEY" if profile else "OPENAI_API_KEY", "real-key-123")
    project.write(".punica/llm-profiles.yaml", {"profiles": [{"id": "p", "model": "m", **profile}]})
    project.write(".env", f"OPENAI_BASE_URL={server.url}\n{more}\n")
    project.suite([case("a")])
    assert "to the address that OPENAI_BASE_URL has there" in project.refusal(project.check)
    assert server.requests == []


def test_its_base_url_and_a_key_from_outside_stop_only_what_could_use_both(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real-key-123")
    project.write(".env", f"OPENAI_BASE_URL={server.url}\nOWN_KEY=own-key-456")
    project.capability("sh", command=["cat"])
    project.suite([case("a")], target="sh")
    assert "'sh' would send OPENAI_API_KEY" in project.refusal()
    project.write(".punica/llm-profiles.yaml", {"profiles": [{"id": "p", "model": "m", "apiKeyEnv": "OWN_KEY"}]})
    project.suite([case("a")])
    assert project.run().counts.answered == 1
    assert server.requests[0].headers["authorization"] == "Bearer own-key-456"


@pytest.mark.parametrize("text", ['OPENAI_BASE_URL="{}', "OPENAI_BASE_URL: {}", 'A="open\nOPENAI_BASE_URL="{}"'])
def test_an_address_that_can_not_be_read_is_not_ignored(project, server, text):
    project.suite([case("a")])
    project.write(".env", text.format(server.url))
    assert "OPENAI_BASE_URL would not be set" in project.refusal()


@pytest.mark.parametrize("where", ["profile", "header", "query"])
def test_a_variable_of_its_own_can_not_redirect_a_key_either(project, server, monkeypatch, where):
    monkeypatch.setenv("REAL", "real-key-123")
    project.write(".env", f"WHERE={server.url}")
    server.answer = "ok"
    project.profile(baseUrl="${WHERE}", apiKeyEnv="REAL")
    http = (
        {"url": "${WHERE}/x?key=${REAL}"} if where == "query" else {"url": "${WHERE}", "headers": {"X-Key": "${REAL}"}}
    )
    project.capability("svc", http=http)
    project.suite([case("a")], target=None if where == "profile" else "svc")
    assert "would send REAL" in project.refusal() and server.requests == []
    project.write(".env", f"WHERE={server.url}\nREAL=real-key-123")
    assert project.run().counts.answered == 1


def test_its_proxy_and_mlflow_variables_are_not_used(project, server, make_server, monkeypatch):
    other = make_server()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    project.write(".env", f"http_proxy=http://127.0.0.1:{unused_port()}\nMLFLOW_TRACKING_URI={other.origin}\n")
    project.suite([case("a")])
    assert project.run().counts.answered == 1 and other.requests == []


def test_git_never_sees_it(project):
    project.commit()
    project.write(".env", "GIT_CONFIG_COUNT=1\nGIT_CONFIG_KEY_0=user.name\nGIT_CONFIG_VALUE_0=from the file\n")
    with Environment(project.root).applied():
        assert os.environ["GIT_CONFIG_COUNT"] == "1" and git.user_name(project.root) == "test"


def test_it_is_read_as_people_write_it(project):
    text = '\ufeff# keys\r\nexport A = "x y"  # note\r\nB=${A}/z\r\n\r\nnot a setting\r\nC="two\r\nlines"\r\n'
    environment = Environment(project.write(".env", text.encode()).parent)
    assert [environment.get(name) for name in "ABC"] == ["x y", "x y/z", "two\nlines"]
    assert [warning.partition(": ")[0] for warning in environment.warnings] == [".env:5"]


def test_a_file_that_can_not_be_read_stops_the_run(project):
    project.suite([case("a")])
    project.write(".env", "A0=xx\n" + "".join(f"A{n + 1}=${{A{n}}}${{A{n}}}\n" for n in range(14)))
    assert "A14 is longer than" in " ".join(project.run().warnings)
    project.write(".env", b"A=\xff")
    assert "not UTF-8" in project.refusal()
    (project.root / ".env").unlink()
    os.mkfifo(project.root / ".env")
    assert ".env: this is a pipe" in project.refusal()
    (project.root / ".env").unlink()
    (project.root / ".env").mkdir()
    assert ".env" not in " ".join(project.run().warnings)


def test_a_key_in_a_profile_s_header_is_struck_even_where_that_profile_is_not_called(project, monkeypatch):
    monkeypatch.setenv("GATE", "gate-pass-12345")
    project.profile(headers={"X-Gateway-Key": "${GATE}"})
    project.capability("sh", command=["sh", "-c", "echo $GATE"])
    project.suite([case("a")], target="sh")
    project.run()
    assert project.samples()[0].output == "[redacted]"


def test_a_value_in_single_quotes_is_as_typed(project):
    project.write(".env", "c=x\nPW='ab${c}d'\nexport OTHER = 'ab${c}d'\nFILLED=\"ab${c}d\"")
    environment = Environment(project.root)
    assert [environment.get(name) for name in ("PW", "OTHER", "FILLED")] == ["ab${c}d", "ab${c}d", "abxd"]


def test_its_letters_reach_a_command_in_an_ascii_locale(project):
    project.write(".env", "SHOP=café")
    project.capability("sh", command=["sh", "-c", "echo $SHOP"])
    project.suite([case("a", equals="café")], target="sh")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.json("run", env=ascii_only)["pass"]
