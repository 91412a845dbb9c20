import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import punica_evals_tui
from punica_evals_tui.cli import cli
from punica_evals_tui.cli.help import GROUPS
from punica_evals_tui.cli.output import Output
from punica_evals_tui.importing.starting import starter_files
from tests.support.project import COMMAND, case, passing

REPOSITORY = Path(__file__).parents[2]


def on_a_terminal(project, *arguments, **env):
    ours, theirs = pty.openpty()
    process = project.start(*arguments, stdout=theirs, stderr=theirs, env={"TERM": "xterm-256color", **env})
    os.close(theirs)
    seen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            seen += chunk
    os.close(ours)
    assert process.wait() == 0
    return seen.decode()


def test_run_json_has_the_promised_shape(project):
    project.suite(
        [*passing(2), case("open"), case("later") | {"skip": True}], samples=2, thresholds={"assert.pass": 0.9}
    )
    result = project.json("run")
    (suite,) = result.pop("suites")
    assert result == {"version": 1, "pass": True, "reason": "s: every threshold is met; 1 answer awaits a person"}
    counts = {
        "cases": 3,
        "skipped": 1,
        "calls": 6,
        "answered": 6,
        "truncated": 0,
        "engineErrors": 0,
        "awaiting": 1,
        "rejected": 0,
    }
    assert suite["counts"].items() >= counts.items()
    figures = {
        "n": 4,
        "mean": 1,
        "p50": 1,
        "p95": 1,
        "passRate": 1,
        "variance": 0,
        "interval": [0, 1],
        "threshold": {"min": 0.9},
    }
    against = {"met": True, "baseline": None, "delta": None, "change": None, "paired": 0}
    assert {key: suite["metrics"]["assert.pass"][key] for key in figures | against} == figures | against
    assert suite["verdicts"] == {"assert": {"pass": 4, "fail": 0, "declined": 2}}
    assert [suite[key] for key in ("status", "changes", "regressed", "underAllocated", "warnings")] == [
        "completed",
        [],
        [],
        [],
        [],
    ]
    first = project.json_lines("show", suite["runId"])[0]
    wanted = {
        "suite": "s",
        "caseId": "c0",
        "sample": 1,
        "output": "ok 0",
        "error": None,
        "finishReason": "stop",
        "pass": True,
    }
    assert first.items() >= wanted.items()


def test_init_picks_its_profile_and_overwrites_nothing(bare):
    bare.cli("init")
    assert "default: openai" in (bare.root / ".punica/llm-profiles.yaml").read_text()
    assert bare.check().calls > 0
    bare.evals.write_text("# mine")
    before = bare.stored()
    assert "created" not in bare.cli("init").stdout
    assert bare.stored() == before


def test_the_projects_own_workspace_is_the_starter():
    for name, text in starter_files("local").items():
        if name.endswith(".yaml"):
            assert (REPOSITORY / name).read_text("utf-8") == text, name


def test_it_works_from_a_subfolder_and_from_elsewhere(project, tmp_path):
    project.capability("t", "def f(p): return open('word.txt').read()")
    project.write("word.txt", "ok")
    project.suite(passing(1), target="t")
    project.cli("run", "--junit", "r.xml", cwd=project.root / "tools")
    assert (project.root / "tools/r.xml").exists()
    project.cli("-C", project.root, "run", cwd=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run nope", "there is no suite 'nope'"),
        ("run --max-cost nan", "--max-cost"),
        ("run --frobnicate", "No such option"),
        ("resume 1999", "there is no run '1999'"),
    ],
)
def test_bad_usage_is_exit_2(project, server, arguments, said):
    project.suite(passing(1))
    assert said in project.cli(*arguments.split(), code=2).stderr
    assert server.requests == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("check --case c9", "there is no case 'c9'"),
        ("check --samples 0", "--samples"),
        ("check --samples 1001", "--samples"),
        ("check --model a --model b", "more than once"),
        ("check --where ''", "--where is empty"),
        ("show", "no run yet"),
        ("decide abc pass", "no row has"),
        ("schema eval", "Did you mean 'evals'"),
        ("open gone.json", "does not exist"),
        ("", "needs a terminal"),
    ],
)
def test_bad_input_is_refused_by_name(project, monkeypatch, arguments, said):
    project.suite(passing(1))
    monkeypatch.chdir(project.root)
    assert said in project.refusal(lambda: cli.main(shlex.split(arguments), standalone_mode=False, obj=Output()))


def test_too_many_calls_are_refused(project):
    project.suite(passing(2001), samples=1000)
    assert "above the limit of 2,000,000" in project.refusal()


def test_a_terminal_gets_progress_and_colour_unless_no_color(project):
    project.suite(passing(3))
    assert "\x1b" not in project.cli("run").stdout
    seen = on_a_terminal(project, "run")
    assert ("3/3" in seen, "32mPASS" in seen) == (True, True)
    assert "32m" not in on_a_terminal(project, "run", NO_COLOR="1")


def test_a_reader_that_leaves_changes_no_exit_code(project):
    project.suite([case("a", contains="never")])
    with project.start("run") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_version_and_completion(project):
    project.suite(passing(1))
    assert punica_evals_tui.__version__ in project.cli("--version").stdout
    assert "_PUNICA_EVALS_COMPLETE" in project.cli("completion", "zsh").stdout
    words = {"_PUNICA_EVALS_COMPLETE": "bash_complete", "COMP_WORDS": "punica-evals run ", "COMP_CWORD": "2"}
    assert project.cli(env=words).stdout.split() == ["plain,s", "plain,builtin"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"pydantic", "rich", "httpx"}),
        (["run"], {"textual", "torch", "numpy", "jsonschema", "distributed", "watchfiles"}),
    ],
)
def test_a_command_imports_only_what_it_needs(project, arguments, unwanted):
    project.suite(passing(1))
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    listed = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr
    loaded = {row.rpartition("|")[2].strip() for row in listed.splitlines()}
    assert "click" in loaded
    assert not loaded & unwanted


def test_a_name_that_fits_nothing_is_never_passed_over(project):
    project.suite([case("a", contains="a")])
    project.run()
    assert "has no case 'b'" in project.cli("show", "--case", "b").stderr
    assert "no run of 'other'" in project.cli("history", "other").stdout
    assert "no engine ''" in project.cli("compare", "latest", "latest", "--by", "", code=2).stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_lost_output_changes_the_exit_code_and_not_the_reports(project):
    project.suite(passing(1))
    ours, theirs = pty.openpty()
    os.close(ours)
    with Path("/dev/full").open("w") as full:
        for stream, code in ((full, 3), (theirs, 130)):
            project.cli("run", "--markdown", f"{code}.md", stdout=stream, code=code)
            assert (project.root / f"{code}.md").read_text("utf-8").startswith("## Evals: PASS")
    os.close(theirs)


def test_a_warning_to_a_closed_pipe_changes_no_exit_code(project):
    project.suite(passing(1))
    project.run()
    with project.start("show", "--case", "absent") as process:
        process.stderr.close()
        assert "PASS" in process.stdout.read()
        assert process.wait() == 0


def test_an_answer_never_commands_a_ci_runner(project, server):
    server.answer = "::error::a\n  ::stop-commands::b\nsee ##[error]c ##vso[task.complete]d\nstd::vector::size ## fine"
    project.suite([case("a", contains="never")])
    project.run()
    shown, as_json = project.cli("show").stdout, project.cli("show", "--json").stdout
    assert not re.search(r"^\s*::|##\w*\[", shown + as_json, re.MULTILINE)
    assert "std::vector::size ## fine" in shown
    assert json.loads(as_json)["output"] == server.answer


def test_help_lists_every_command_in_a_group_with_an_example_that_parses():
    examples = {name: listed for group in GROUPS.values() for name, listed in group.items()}
    assert examples.keys() == {name for name, command in cli.commands.items() if not command.hidden}
    overview = CliRunner().invoke(cli, ["--help"]).output
    assert re.search(r"Every day:\n  init .*\n(?: {14}.*\n)?  run ", overview)
    for name, listed in examples.items():
        command = cli.commands[name]
        text = command.get_help(click.Context(command))
        assert f"punica-evals {listed[0]}" in text
        assert len(re.findall("Examples?:", text)) == 1, name
        for example in listed:
            first, *arguments = shlex.split(example)
            assert first == name
            _, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments)
            assert left_over == []
