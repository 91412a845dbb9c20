"""The HTML, Markdown and JUnit reports of stored runs, and where they are written."""

import hashlib
import re
import resource
import sqlite3
from base64 import b64encode
from contextlib import closing
from functools import partial
from html.parser import HTMLParser

import pytest
from junitparser import JUnitXml, Skipped
from markdown_it import MarkdownIt

import punica_evals_tui
from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.display.reports.html import run as html
from tests.support import scenes
from tests.support.project import HOSTILE, case, passing
from tests.support.server import refuse

MARKUP = "</script><img src=x onerror=alert(1)> \"'><a href=//example.com>&amp;"


class Page(HTMLParser):
    """What a browser would make of a page: its elements, and its text."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.text, self.code = [], "", {}
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem in ("script", "style"):
            self.code[self.cdata_elem] = data
        else:
            self.text += data

    @property
    def cases(self):
        return [given["data-is"] for _, given in self.elements if given.get("class") == "case"]


@pytest.fixture
def written(project, command):
    def report(kind, *arguments):
        command(*arguments or ["report"], f"--{kind}", "out")
        return (project.root / "out").read_text("utf-8")

    return report


def test_the_page_loads_nothing_and_shows_outside_text_as_text(project, server, written):
    odd = case(MARKUP, MARKUP + HOSTILE, contains="fine") | {"category": MARKUP}
    project.suite([*passing(1), odd], engines=["assert"])
    server.answer = "ok, fine before"
    project.run()
    server.answer = f"ok {MARKUP} now {HOSTILE}"
    project.prompt(MARKUP)
    project.run(label=MARKUP)
    page = Page(source := written("html"))
    tags = [tag for tag, _ in page.elements]
    assert (tags.count("script"), tags.count("style"), "img" in tags) == (1, 1, False)
    assert all(given["href"].startswith("#suite=") for tag, given in page.elements if tag == "a")
    assert not [name for _, given in page.elements for name in given if name.startswith(("on", "src", "style"))]
    assert not {"\x1b", "\x00", "\u202e"} & set(source)
    assert "url(" not in page.code["style"]
    (policy,) = (given["content"] for _, given in page.elements if "http-equiv" in given)
    assert policy.startswith("default-src 'none';")
    for kind, code in page.code.items():
        assert f"{kind}-src 'sha256-{b64encode(hashlib.sha256(code.encode()).digest()).decode()}';" in policy
    assert page.cases == ["regressed failed", "passed"]
    assert all(part in page.text for part in ("FAIL", "ok, fine before", f"ok {MARKUP} now", f"+ {MARKUP}", "missing"))
    assert tags.count("svg") == 3


def test_past_its_size_the_page_keeps_the_worst_cases(project, written, monkeypatch):
    monkeypatch.setattr(html, "HTML_BYTES", 60_000)
    lines = [case(f"c{n}", contains="ok") | {"recorded": ["é" * 900 + "ok" * (n < 35)]} for n in range(40)]
    scenes.recorded(project, lines, ["assert"])
    page = Page(source := written("html"))
    assert 50_000 < len(source.encode()) <= 60_000
    assert page.cases[:6] == ["failed"] * 5 + ["passed"]
    assert f"keeps the worst {len(page.cases)} of 40 cases" in page.text


def test_every_report_carries_the_variants_and_none_turns_red_for_them(project, server, written):
    result = scenes.with_variants(project, server)
    assert (result.passed, result.variants[0].passed) == (True, False)
    page = Page(written("html"))
    assert all(part in page.text for part in (result.recommendation, "-0.67 worse", "weak says no"))
    assert [("disputed" in kinds) for kinds in page.cases] == [True] * 9 + [False] * 3
    assert re.search(r"\| weak \| 0.17 \| 0.0\d to 0.4\d \| -0.67 worse \|", written("markdown"))
    report = JUnitXml.fromstring(written("junit").encode())
    assert [(suite.name, suite.tests, suite.skipped) for suite in report] == [
        ("s", 13, 2),
        ("s:weak", 1, 1),
        ("s:strong", 1, 0),
    ]
    assert (report.tests, report.failures, report.errors) == (15, 0, 0)
    compared = Page(written("html", "compare", "latest", "latest:weak"))
    assert compared.cases.count("regressed failed") == 8
    assert all(part in compared.text for part in ("B against A", "m says yes", "weak says no", "model: m -> weak"))


def test_reports_give_a_regressed_cases_answers_and_path(project, written):
    scenes.agent_that_regressed(project)
    rendered = Page(MarkdownIt("commonmark").enable("table").render(written("markdown"))).text
    for text in (rendered, Page(written("html")).text):
        assert all(part in text for part in ("Refund order A1", "Done.", "path at step 2", 'now  id="B2"'))


def test_markdown_fits_a_comment_and_gives_failed_suites_their_room_first(project, server, written):
    cases = [case(f"c{n}", f"{'<*界' * 300} {n}", contains="ok") for n in range(6)]
    project.suites(project.entry("good", passing(1)), *(project.entry(f"s{n}", cases) for n in range(4)))
    server.answer = "ok " + "&界" * 500
    project.run()
    server.answer = lambda request: "ok" if "ok" in request.question else "start " + "<界" * 5000 + " the end"
    project.run()
    report = written("markdown")
    assert 55_000 < len(report.encode()) <= 65_535
    assert "4 of 5 suites failed: s0, s1, s2, s3" in report
    assert (report.count("### FAIL"), report.count("| c0 | assert.pass 1.00 -&gt; 0.00 |\n|---")) == (4, 4)
    assert all(part in report for part in ("| Before | ok ", "| Now | start ", " the end |", "Parts are left out"))


def test_junit_says_that_a_call_failed(project, server, written):
    server.answer = lambda request: refuse(400) if request.question == "ok 0" else "ok"
    project.suite(passing(4), thresholds={"target.okRate": 0.5})
    assert project.run().passed
    (outcome,) = list(next(iter(JUnitXml.fromstring(written("junit").encode()))))[1].result
    assert isinstance(outcome, Skipped)
    assert "the call failed: HTTP 400" in outcome.message


def test_a_suite_that_never_started_fails_a_stored_runs_report(project, written):
    project.suites(project.entry("a", passing(1)), project.entry("b", passing(1)))
    run = punica_evals_tui.run(root=project.root).suites[0].run_id
    with closing(sqlite3.connect(project.state().record.run.path)) as database, database:
        database.execute("DELETE FROM suites WHERE suite = 1")
    assert written("markdown", "report", run).startswith("## Evals: FAIL\n\n1 of 2 suites did not run: b")
    assert JUnitXml.fromstring(written("junit").encode()).errors == 1


def test_a_run_that_is_not_there_leaves_no_old_pass(project, command, written):
    project.suite(passing(1))
    project.run()
    assert "PASS" in Page(written("html")).text
    with pytest.raises(BadInput):
        command("report", "absent", "--html", "out")
    assert "PASS" not in Page((project.root / "out").read_text("utf-8")).text
    with pytest.raises(BadInput, match="same file"):
        command("report", "--html", "out", "--junit", "./out")


def test_a_steps_summary_keeps_what_others_wrote_and_a_file_is_replaced(project):
    project.capability(
        "t", "import os\ndef f(p):\n    open(os.environ['GITHUB_STEP_SUMMARY'], 'a').write('During')\n    return p"
    )
    project.suite(passing(1), target="t")
    summary, ordinary = project.write("summary", b"Built \xff"), project.write("r.html", "Old")
    env = {"GITHUB_STEP_SUMMARY": str(summary)}
    project.cli("run", "--markdown", summary, "--html", ordinary, env=env)
    first = summary.read_bytes()
    assert first.startswith(b"Built \xff\n\n## Evals: PASS\n")
    assert (first.endswith(b"\n\nDuring"), b"FAIL" in first) == (True, False)
    assert ordinary.read_text("utf-8").startswith("<!doctype html>")

    done = project.cli("run", "--failed", "--markdown", summary, "--junit", "/dev/stdout", env=env)
    said, _, xml = done.stdout.partition("\n")
    assert said == "Nothing to run: no case failed in the last whole run."
    report = JUnitXml.fromstring(xml.encode())
    assert (report.tests, report.errors, report.failures) == (1, 0, 0)
    assert summary.read_bytes().startswith(first + b"\n\n## Evals: PASS\n\nno case failed")


@pytest.mark.parametrize(
    "name",
    [
        ".punica/evals/s.jsonl",
        ".punica/evals/baseline.json",
        ".punica/evals.yaml",
        ".punica/runs/report.md",
        ".env",
        "smoke.json",
        "tools/t.py",
        "prompts/system.md",
        "facts/returns.txt",
        "link.md",
    ],
)
def test_a_report_never_replaces_what_the_workspace_reads(project, command, name):
    project.write("smoke.json", '{"prompts": []}')
    project.write(".env", "A=b")
    project.write("prompts/system.md", "Be brief.")
    project.write("facts/returns.txt", "Thirty days.")
    project.write(".punica/instruction-classes/c.ic.yaml", {"id": "c", "systemPromptFile": "prompts/system.md"})
    project.capability("t", "def f(p): return p", dependsOn=["facts/*"])
    project.suite(passing(1))
    (project.root / "link.md").symlink_to(project.dataset)
    before = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    with pytest.raises(BadInput, match="a file that the workspace reads"):
        command("report", "--markdown", name)
    assert {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("kind", ["markdown", "html", "junit"])
def test_a_report_replaces_an_earlier_one_wherever_it_is(project, command, kind):
    project.suite([case("a", "see out.txt", contains="see")])
    project.run()
    for name in (".punica/report", "out.txt"):
        for _ in range(2):
            command("report", f"--{kind}", name)
        assert (project.root / name).stat().st_size


def test_a_full_disk_keeps_the_earlier_report(project):
    project.suite(passing(1))
    project.run()
    earlier = project.write("r.html", "The earlier report")
    small_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (12_000, 12_000))
    assert "can't be written" in project.cli("report", "--html", earlier, code=3, preexec_fn=small_disk).stderr
    assert earlier.read_text() == "The earlier report"
    assert [path.name for path in project.root.glob("*r.html*")] == ["r.html"]


def test_variants_are_compared_by_category_and_their_regressed_cases_listed(project, server, written):
    def answer(request):
        return "no" if request.body["model"] == "mini" and "joins" in request.question else "ok"

    server.answer = answer
    rows = [case(f"{name}{n}", contains="ok") | {"category": name} for name in ("dates", "joins") for n in range(12)]
    project.suite(rows, thresholds={"assert.pass": 0.5}, variants=[{"id": "mini", "model": "mini"}])
    project.run(variants=["all"])
    report = written("markdown")
    assert "| assert.pass | cases | reference (m) | mini |" in report
    assert "| joins | 12 | 1.00 | 0.00 worse by 1.00 |\n| dates | 12 | 1.00 | 1.00 |" in report
    assert re.search(r"Regressed with mini \(12\)\*\*\n\n.*\n.*\n\| joins0 \|", report)
    compared = written("markdown", "compare", "latest", "latest:mini")
    assert compared.startswith("## Evals: B against A\n\n### WORSE: s\n\nB is worse on assert.pass, by 0.50.")
    assert "B is worse in joins." in compared
    assert re.search(r"\| assert.pass \| 1.00 \| 0.50 \| -0.50 \| -0.\d\d to -0.\d\d \| worse \| 24 \|", compared)


def test_the_page_holds_each_image_once(project, server, written):
    picture = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 20
    project.write("cases/receipt.png", picture)
    project.capability("t", "def f(p): return 'ok'")
    rows = [case(f"c{n}", {"n": n, "photo": {"$file": "cases/receipt.png"}}, contains="ok") for n in range(3)]
    project.suite(rows, target="t")
    project.run()
    page = Page(source := written("html"))
    assert source.count(b64encode(picture).decode()) == 1
    assert [tag for tag, _ in page.elements].count("img") == 3
    assert "[cases/receipt.png, 5 KB]" in page.text
    project.write("cases/receipt.png", picture + b"edited")
    assert b64encode(picture).decode() + '"' in written("html")


def test_the_history_page_names_the_change_that_came_with_a_step(project, server, written):
    project.suite(passing(4))
    for prompt, wrong in [("Be brief.", ()), ("Be brief.", ()), (MARKUP, ("ok 0",)), (MARKUP, ("ok 0",))]:
        server.answer = lambda request, wrong=wrong: "no" if request.question in wrong else "ok"
        project.prompt(prompt)
        project.run()
    project.run(limit=1)
    page = Page(written("html", "history"))
    assert "4 whole runs" in page.text
    assert "from 1.00 to 0.75 (-0.25), with systemPrompt edited" in page.text
    assert f"+ {MARKUP}" in page.text
    assert not {"script", "img", "a"} & {tag for tag, _ in page.elements}


def test_no_report_holds_a_secret_that_an_exception_quoted(project, command, written, monkeypatch):
    secrets = {"AZURE_OPENAI_KEY": "0a1b2c3d4e5f6a7b8c9d", "PGPASSWORD": "plum-and-pear", "DB_PASSWORD": "ten4chars!"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    project.write(".env", "DATABASE_URL=postgres://shop:quince7jam@127.0.0.1/shop\n")
    names = [*secrets, "DATABASE_URL"]
    project.capability("t", f"import os\ndef f(p): raise OSError([os.environ[name] for name in {names}])")
    project.suite(passing(1), target="t")
    ran = project.cli("run", code=1)
    reports = [ran.stdout, *map(written, ("html", "markdown", "junit")), command("show"), command("show", "--groups")]
    assert all("OSError" in report for report in reports)
    everything = "".join([*reports, ran.stderr, command("show", "--json"), command("history", "--json")])
    assert [value for value in [*secrets.values(), "quince7jam"] if value in everything] == []


@pytest.mark.parametrize("kind", ["markdown", "html", "junit"])
def test_a_report_that_is_printed_never_commands_a_ci_runner(project, server, written, kind):
    server.answer = "a\n::error::b ##[error]c"
    project.suite([case("##[error]d", "\n::stop-commands::e", contains="never")])
    project.run()
    assert not re.search(r"^\s*::|##\[", report := written(kind), re.MULTILINE)
    assert "::error::b ##[error]c" in Page(MarkdownIt().render(report) if kind == "markdown" else report).text


def test_a_report_never_replaces_what_a_short_target_reads(project, command):
    project.write("bot.py", "def f(p): return open(__file__.replace('bot.py', 'facts' + '.md')).read()")
    for name in ("facts.md", "prompts/a.md", "cases/letter.md"):
        project.write(name, "ok")
    target = {"python": "bot.py:f", "dependsOn": ["prompts/*"]}
    project.suite([case("a", {"$file": "cases/letter.md"}, contains="ok")], target=target)
    assert project.run().passed
    for name in ("facts.md", "prompts/a.md", "cases/letter.md"):
        with pytest.raises(BadInput, match="a file that the workspace reads"):
            command("history", "--html", name)


def test_the_next_step_stands_beside_the_verdict_as_code(project, server, written):
    project.suite(passing(25), thresholds={"assert.pass": 0.9})
    project.run()
    server.answer = "no"
    project.prompt("Say no.")
    run = project.run().run_id
    verdict, advice = written("markdown").split("\n\n")[2:4]
    assert verdict.endswith("25 cases got worse.")
    assert advice.endswith(": `punica-evals blame s`")
    assert f"and 5 more: `punica-evals show {run} --where is:regressed`" in written("markdown")
    assert "<code>punica-evals blame s</code>" in written("html")
