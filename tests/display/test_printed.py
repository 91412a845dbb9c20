"""What `run`, `report`, `show`, `history`, `compare` and `agreement` print."""

import json
import re
import shlex

from punica_evals_tui.datatypes.results import Counts, Latency, Preference, RunResult, SuiteResult
from punica_evals_tui.datatypes.samples import Spend
from punica_evals_tui.display import findings
from punica_evals_tui.display.evidence import Evidence, evidence_of
from punica_evals_tui.display.leaderboard import leaderboard
from punica_evals_tui.display.reports.terminal import run_report, suite_report
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.cases import CaseList
from tests.support import scenes
from tests.support.project import case, passing
from tests.support.server import refuse


def printed(project, *suites):
    result = RunResult.of(list(suites))
    return re.sub(" +", " ", run_report(result, evidence_of(Workbench(project.root), result), None).plain)


def test_the_total_names_the_suites_that_failed(project):
    suites = [
        SuiteResult(id="a", status="completed", passed=True),
        SuiteResult(id="b", status="completed"),
        SuiteResult(id="c"),
    ]
    assert printed(project, *suites).endswith("FAIL 1 of 3 suites failed: b; 1 of 3 suites did not run: c")


def test_only_the_run_that_lowered_the_baseline_says_how_to_put_it_back(project, server, command):
    project.suite(passing(8), {"baselineUpdate": "always"})
    good = project.run()
    server.answer = "no"
    worse, same = printed(project, project.run()), printed(project, project.run())
    remedy = f"To put that one back: punica-evals baseline {good.run_id} --suite s"
    assert 'c0 assert.pass 1.00 -> 0.00 contains: missing "ok"' in worse
    assert "This run is now the baseline, though it is worse" in worse
    assert remedy in worse
    assert "To put" not in same + command("history")
    assert good.run_id in command(*shlex.split(remedy.partition("punica-evals ")[2]))


def test_a_verdict_is_a_plain_sentence_with_the_cases_that_moved(project, server):
    project.suite([*passing(8), case("late", contains="no")], thresholds={"assert.pass": 0.5})
    project.run()
    server.answer = "no"
    sentence = findings.verdict_sentence(project.run())
    assert sentence.startswith("Failed: 11% of answers pass, and 50% must (assert.pass")
    assert sentence.endswith("8 cases got worse, and 1 was fixed.")


def test_failures_lead_with_the_largest_group_and_point_to_blame_only_after_a_change(project, server):
    project.suite([*passing(6), case("long", "ok", maxWords=1)], thresholds={"assert.pass": 0.9})
    project.run()
    server.answer = "no way"
    unchanged = printed(project, project.run(no_baseline=True))
    assert re.search(r"Kinds of failure \(7 cases\)\n.*\n contains 6 c0: .*\n maxWords 1 long: ", unchanged)
    assert unchanged.index("Kinds of failure") < unchanged.index("Regressed (7)")
    assert "blame" not in unchanged
    project.prompt("Say no.")
    assert "punica-evals blame s" in printed(project, project.run(no_baseline=True))
    assert "blame" not in printed(project, project.run(limit=5))


def test_a_changed_check_is_said_first(project, command):
    project.engine("tone", '{"pass": True, "scores": {"tone.pass": 1}}')
    project.suite([case("a")], engines=["tone"])
    project.run()
    project.engine("tone", '{"pass": False, "scores": {"tone.pass": 0}, "reason": "curt"}')
    project.run()
    assert command("report").splitlines()[1].startswith("The check changed (tone) and the target didn't")
    command("report", "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml")
    for name in ("r.md", "r.html", "r.xml"):
        text = (project.root / name).read_text("utf-8")
        assert text.index("The check changed") < text.index("Failed: "), name


def test_failed_calls_give_both_figures_and_a_run_its_commit(project, server):
    server.answer = lambda request: refuse(400) if request.question in ("ok 0", "ok 1") else "ok"
    project.suite(passing(4), thresholds={"assert.pass": 0.9})
    project.commit()
    project.write("edited.txt", "x")
    project.git("add", "edited.txt")
    report = printed(project, project.run())
    assert re.search(r"metric mean with failed calls .*\n assert.pass 1.00 0.50 ", report)
    assert "failed call: HTTP 400 2 " in report
    assert f"commit {project.git('rev-parse', 'HEAD')[:7]} with edits" in report


def test_first_token_retries_and_each_spend_are_told_apart():
    paid = Spend(calls=2, input_tokens=10, output_tokens=4, cost_usd=0.5)
    result = SuiteResult(
        id="s",
        counts=Counts(retries=3),
        first_token_ms=Latency(p50=120, p95=800),
        target_spend=paid.model_copy(update={"estimated": True}),
        user_spend=paid,
    )
    assert findings.usage_parts(result) == [
        "first token p50 120 ms, p95 800 ms",
        "3 retries",
        "10 tokens in, 4 out",
        "cost $0.5000 (estimated)",
        "simulated user: 2 model calls, 10 tokens in, 4 out, cost $0.5000",
    ]
    board = leaderboard(result.model_copy(update={"variants": [SuiteResult(id="other")]}), 120).plain
    assert re.search(r"first token.*\n.*\(estimated\) .* 120 ms", board)


def test_a_suite_with_no_checks_shows_peoples_figure(project):
    project.suite([case(f"c{n}") for n in range(25)], engines=[])
    assert findings.headline_figure(project.run()) == "-"
    results = project.results()
    rows = results.rows()
    results.decide(rows[:3], "fail", {})
    results.decide(rows[3:], "pass", {})
    assert findings.headline_figure(project.state().result) == "22 of 25"


def test_forty_fields_do_not_bury_the_one_that_fails(project, command):
    fields = {f"f{n}": n for n in range(40)}
    line = case("a", fields=fields) | {"recorded": [json.dumps(fields | {"f37": "x"})]}
    result = scenes.recorded(project, [line], ["fields"], thresholds={"fields.f*": 1})
    rows = [row.split()[0] for row in printed(project, result).split("\n\n")[1].splitlines()[1:]]
    assert rows[:4] == ["fields.f37", "fields.pass", "target.okRate", "and"]
    assert "and 39 more metrics at 1.00" in printed(project, result)
    assert len(re.findall(r"^  fields\.f\d+ ", command("report"), re.MULTILINE)) == 40
    assert re.search(r'✗ f37\s+expected  37\s+actual    "x"', command("show"))


def test_a_trial_is_marked_wherever_it_shows(project, server, command):
    project.write(".env", "TEAM=evals\n")
    project.suite([*passing(2), case("late", contains="now")])
    project.run()
    server.answer = "now"
    report = printed(project, project.run(failed=True, label="try now"))
    for part in ('"try now" trial', "Fixed (1)\n late", "PASS s (trial)", ".env supplied TEAM"):
        assert part in report
    assert re.search(r"PASS .* trial.*\n.*FAIL .* baseline", command("history"))
    assert '"try now" trial' in command("compare", "latest~1", "try now")
    assert "3 answers reused" in printed(project, project.run(reuse=True))


def test_an_early_stop_says_how_sure_it_is_and_what_it_saved(project, server):
    server.answer = "no"
    project.profile(price={"input": 100, "output": 100})
    project.suite(passing(100), thresholds={"assert.pass": 0.9})
    result = project.run(stop_early=True, concurrency=1)
    report = printed(project, result)
    assert re.search(rf"99% sure that assert.pass .* saved {100 - len(server.requests)} calls and about \$", report)
    assert "may look worse than a whole run's" in report
    assert "assert.pass 0.00 so far" in report
    assert report.endswith(f"punica-evals resume {result.run_id}")


def test_pass_k_and_the_confusion_table(project):
    lines = [case("a", contains="y") | {"recorded": ["y", "n"]}, case("b", contains="y") | {"recorded": ["y", "y"]}]
    report = printed(project, scenes.recorded(project, lines, ["assert"]))
    assert "assert.pass pass^k, all pass 0.75 0.50\n assert.pass pass@k, any passes 0.75 1.00" in report
    result = scenes.classifier(project)
    assert "expected billing refund shipping\n billing 4 0 0\n refund 0 4 0\n shipping 0 3 1" in printed(
        project, result
    )
    assert max(len(row) for row in suite_report(result, 78).plain.splitlines() if row.startswith("  label.")) <= 78


def test_the_corrected_rate_stands_beside_the_engines_own(project, command):
    scenes.spot_checked(project)
    assert re.search(r"assert passed 0\.80; people would pass 0\.7\d \(0\.\d+ to 0\.\d+\), by 25", command("report"))
    assert "people would pass 0.7" in command("agreement", "s")


def test_show_gives_scores_and_a_replys_sources(project, command):
    reply = {"data": {"answer": "Thirty days"}, "sources": [{"id": "faq", "text": "Returns"}, {"id": "terms"}]}
    line = case("a", relevant=["terms"]) | {"recorded": [reply]}
    scenes.recorded(project, [line], ["retrieval"], {"output": "data.answer"})
    shown = command("show")
    assert shown.count("Thirty days") == 1
    assert all(part in shown for part in ("{id: faq, text: Returns}", "retrieval.mrr 0.50", "✓  2  terms  relevant"))


def test_a_regressed_agent_shows_where_it_left_the_path(project, command):
    left = "Left the baseline's path at step 2: refund got other arguments"
    assert left in printed(project, scenes.agent_that_regressed(project))
    shown = command("show")
    assert all(part in shown for part in (left, "2 → refund  ◀", 'expected  id="A1"', 'actual    id="B2"'))
    assert ("END" in shown, "END" in command("show", "--full")) == (False, True)


def test_compare_names_variants_and_gives_the_preference(project, server, command):
    run = scenes.with_variants(project, server).run_id
    assert re.search(rf"A: {run}:weak .*\nB: {run}:strong", shown := command("compare", "latest:weak", "latest:strong"))
    assert "Fixed (9)" in shown
    state, found = project.state(), Preference(a=1, b=9, tie=2, inconsistent=3, change="better", p_value=0.011)
    result = state.result.model_copy(update={"preference": found})
    shown = suite_report(result, None, Evidence.of(CaseList.compared(state, state), result)).plain
    assert "B won 9, A won 1, 2 tied, 3 changed with the order of the answers.\n  B is better" in shown
    assert findings.preference_lines(Preference(a=2, b=3, change="unclear"))[1] == "Neither is clearly better."


def test_history_says_what_changed_before_each_run(project, command):
    project.suite(passing(2))
    project.run()
    project.prompt("Be kind.")
    project.run()
    project.run(limit=1)
    project.cases([case("c0", "ok 0", contains="0"), *passing(3)[1:]])
    project.run()
    runs = reversed(json.loads(command("history", "--json")))
    changed = [[change["field"] for change in run["changedSincePrevious"]] for run in runs]
    assert changed == [[], ["systemPrompt"], [], ["cases.added", "cases.edited"]]
