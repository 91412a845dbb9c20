"""Several people on one answer, the sheet for one with no terminal, and a changed check against all decisions."""

import asyncio
import csv
import io
import json
import random
import shutil
import subprocess

import pytest

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.operations import Workbench, people
from punica_evals_tui.operations.runs import Control, Runs
from punica_evals_tui.store.merging.registration import register_driver
from punica_evals_tui.workspace.dataset import read_dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.workspace import Workspace
from tests.support.project import case, passing


def decided(name, answer, verdict, **expect):
    return case(name, answer, **expect) | {"decisions": [{"output": answer, "verdict": verdict}]}


def decide_all(project, by, verdicts):
    results = project.results()
    for verdict in ("pass", "fail"):
        if rows := [row for row in people.rows_for(results, by) if verdicts[row.case_id] == verdict]:
            results.decide(rows, verdict, {}, by)


def cases_of(project):
    return read_dataset(File.under(project.root, project.dataset)).cases


def test_two_people_decide_on_two_branches_and_only_their_differences_await(project):
    from sklearn.metrics import cohen_kappa_score

    draw = random.Random(1)
    ann = {str(n): draw.choice(["pass", "fail"]) for n in range(50)}
    bo = {name: verdict if draw.random() < 0.7 else "fail" for name, verdict in ann.items()}
    project.suite([*passing(1), *map(case, ann)])
    project.run()
    project.commit()
    register_driver(Workspace(project.root))
    project.commit()
    for branch, by, verdicts in (("ann", "Ann", ann), ("bo", "Bo", bo)):
        project.git("checkout", "-q", "-b", branch, "main")
        decide_all(project, by, verdicts)
        project.git("commit", "-qam", by)
    project.git("merge", "--no-edit", "ann")

    merged = {name: {each.by: each.verdict for each in cases_of(project)[name].decisions} for name in ann}
    assert merged == {name: {"Ann": ann[name], "Bo": bo[name]} for name in ann}
    differing = [name for name in ann if ann[name] != bo[name]]
    assert [(row["caseId"], row["kind"]) for row in project.json("awaiting")] == [(n, "tied") for n in differing]
    counts = project.state().result.counts
    assert counts.awaiting == len(differing)
    assert counts.rejected == list(bo.values()).count("fail")
    kappa = cohen_kappa_score(list(ann.values()), list(bo.values()))
    found = project.json("agreement", "s")["people"]
    assert found == pytest.approx({"n": 50, "agreement": 1 - len(differing) / 50, "kappa": kappa})


def test_a_third_person_sees_no_verdict_and_settles_a_tie(project):
    votes = [{"output": "ok", "verdict": "pass", "by": "Ann"}, {"output": "ok", "verdict": "fail", "by": "Bo"}]
    project.suite([case("ok", contains="ok") | {"decisions": votes}])
    assert not project.run().passed
    assert people.rows_for(project.results(), "ann") == []
    (row,) = project.json("awaiting", "--for", "Cy")
    assert (row["kind"], row["decision"], row["rejectedBefore"]) == ("answer", None, False)
    project.cli("decide", row["id"], "pass", "--by", "Cy")
    assert project.state().result.passed
    assert project.results().rows() == []


def test_a_note_stays_with_its_verdict_and_everyones_is_shown(project):
    votes = [{"output": "a", "verdict": "pass", "by": "Ann", "note": "fine"}, {"output": "a", "verdict": "pass"}]
    project.suite([case("a", contains="never") | {"decisions": votes}])
    project.run()
    assert project.state().agreement()["assert"].differ[0].note == "Ann: fine"
    results = project.results()
    results.decide(results.rows(decided=True), "fail", {}, "Ann")
    assert [each.note for each in cases_of(project)["a"].decisions] == ["", ""]


@pytest.mark.parametrize(
    ("again", "rejected"),
    [("no way\n", 1), (" no  way\r\n\r\n", 1), ("no\u00a0way\u200b", 1), ("no\nway", 0), ("no way!", 0)],
)
def test_a_rejected_answer_that_reads_the_same_is_still_rejected(project, server, again, rejected):
    server.answer = again
    project.suite([decided("a", "no way", "fail", contains="no")])
    result = project.run()
    assert result.counts.rejected == rejected
    assert result.passed is not bool(rejected)


def test_a_person_can_pass_the_lookalike_of_an_answer_that_they_rejected(project, server):
    server.answer = "ok"
    project.suite([case("a", contains="ok") | {"decisions": [{"output": "ok\n", "verdict": "fail", "by": "Ann"}]}])
    project.run()
    results = project.results()
    results.decide(results.rows(decided=True), "pass", {}, "Ann")
    assert project.state().result.passed


ANSWERS = [
    "=1+1",
    " @SUM(A1)",
    "-5",
    "007",
    "1e5",
    "May 5",
    "TRUE",
    "'tis",
    'a "b"; c,\r\nd\te',
    "Łódź é 東京",
    "x" * 40_000,
]


@pytest.fixture
def sheet(project):
    """The rows of an exported sheet, with every other answer passed and the rest failed."""
    project.suite([*passing(1), *(case(f"a{n}", answer) for n, answer in enumerate(ANSWERS))])
    project.run()
    results = project.results()
    people.export_sheet(results.bench, results.rows(), "out.csv")
    header, *rows = csv.reader(io.StringIO((project.root / "out.csv").read_bytes().decode("utf-8-sig"), newline=""))
    return [header, *([*row[:3], "Pass. " if n % 2 else "FAIL", "née" * (n == 0)] for n, row in enumerate(rows))]


def returned(project, rows, encoding="utf-8", first="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    project.write("back.csv", (first + text.getvalue()).encode(encoding, "replace"))
    return people.decide_from_sheet(project.results(), "back.csv", "Ann")


def test_no_exported_cell_is_a_formula_or_a_value(sheet):
    assert sheet[0] == ["id", "question", "answer", "verdict", "note"]
    assert [row[2] for row in sheet[1:9]] == [f"'{answer}" for answer in ANSWERS[:8]]
    assert sheet[10][2] == ANSWERS[9]


@pytest.mark.parametrize(
    "saved",
    [
        {"encoding": "utf-8-sig"},
        {"encoding": "cp1252", "delimiter": ";"},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"lineterminator": "\r", "quoting": csv.QUOTE_ALL},
        {"first": "Answers, for Ann\n\n", "delimiter": ";"},
        {"first": "sep=;\n", "delimiter": ";", "lineterminator": "\n"},
    ],
)
def test_a_sheet_comes_back_however_it_was_saved(project, sheet, saved):
    shuffled = [
        [cell.removeprefix("'") for cell in (*reversed(row), "")] for row in (sheet[0], *reversed(sheet[1:]), [])
    ]
    assert returned(project, shuffled, **saved) == {"pass": 5, "fail": 6}
    (first,) = cases_of(project)["a0"].decisions
    assert (first.output, first.verdict, first.note, first.by) == ("=1+1", "fail", "née", "Ann")
    assert project.results().rows() == []


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_sheet_comes_back_from_libreoffice(project, sheet, tmp_path):
    exported = project.root / "out.csv"
    exported.write_bytes(exported.read_bytes().replace(b',"",""\r\n', b',"pass",""\r\n'))
    office = ["soffice", f"-env:UserInstallation={tmp_path.as_uri()}/office", "--headless", "--infilter=CSV:44,34,76"]
    with_semicolons = "csv:Text - txt - csv (StarCalc):59,34,76"
    subprocess.run(
        [*office, "--convert-to", with_semicolons, "--outdir", "saved", exported], cwd=project.root, check=True
    )
    assert people.decide_from_sheet(project.results(), "saved/out.csv", "Ann") == {"pass": len(ANSWERS)}


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [(0, "abc", "no answer has the id"), (2, "edited", "not the one that was exported"), (3, "maybe", "no verdict")],
)
def test_a_faulty_row_is_named_by_its_line_and_nothing_is_written(project, sheet, column, value, said):
    before = project.dataset.read_bytes()
    sheet[10][column] = value
    with pytest.raises(BadInput, match=f"back.csv:13: .*{said}"):
        returned(project, sheet)
    assert project.dataset.read_bytes() == before


def test_an_empty_verdict_decides_nothing_and_a_sheet_may_come_late_and_twice(project, server, sheet):
    sheet[1][3] = sheet[2][3] = ""
    server.answer = "ok, all different now"
    project.run()
    assert returned(project, sheet) == {"pass": 4, "fail": 5, "note": 1, "empty": 1}
    once, found = project.dataset.read_bytes(), cases_of(project)
    assert (found["a0"].decisions, found["a0"].review_notes[0].note) == ((), "née")
    assert "passed 4 answers" in project.cli("decide", "--from", "back.csv", "--by", "Ann").stdout
    assert project.dataset.read_bytes() == once


def test_an_export_never_replaces_someones_work(project, sheet):
    returned(project, sheet)
    for name in ("back.csv", ".punica/evals/s.jsonl"):
        with pytest.raises(BadInput, match="exists"):
            people.export_sheet(Workbench(project.root), [], name)
    assert "Wrote 11 answers" in project.cli("awaiting", "--for", "Bo", "--export", "out.csv").stdout


def against(project, run):
    runs = Runs(Workbench(project.root))
    return asyncio.run(people.agreement_against(runs, project.state(run), RunOptions(), Control()))


def test_a_better_rubric_is_measured_on_every_decision_with_no_call_to_the_target(project, server, make_server):
    from scipy.stats import binomtest

    def grade(request):
        passed = "Strict" not in request.question or "\ngood" in request.question
        return json.dumps({"reason": "r", "score": int(passed), "pass": passed})

    def suite(rubric):
        table = [("good", "pass")] * 5 + [("bad", "fail")] * 9 + [("odd", "pass")]
        cases = [decided(n, answer, verdict, judge=rubric) for n, (answer, verdict) in enumerate(table)]
        cases[0]["decisions"].append({"output": "good", "verdict": "pass", "inputHash": "of an earlier input"})
        project.suite(cases, engines=[{"id": "judge", "as": "tone", "options": {"model": "big"}}])

    judge = make_server()
    judge.answer, server.answer = grade, "an answer that nobody decided"
    project.profile({"id": "big", "model": "big", "baseUrl": judge.url})
    suite("Lenient")
    earlier = project.run().run_id
    suite("Strict")
    found = project.json("agreement", "s", "--against", earlier)["tone"]
    assert (found["n"], found["agreement"]) == (15, pytest.approx(14 / 15))
    p_value = pytest.approx(binomtest(9, 10, alternative="greater").pvalue)
    figures = {"agreement": 0.4, "fixed": 9, "broke": 1, "change": "better", "pValue": p_value, "leftOut": 1}
    assert found["against"] == figures
    assert len(server.requests) == 15
    assert project.state().header.id == earlier
    assert "tone got better" in project.cli("agreement", "s", "--against", earlier).stdout


def test_an_answer_that_needs_more_than_its_decision_is_left_out(project):
    project.suite([decided("a", "ok", "pass", contains="ok"), decided("b", "ok", "pass", maxLatencyMs=10_000)])
    found = against(project, project.run().run_id)[0]["assert"]
    assert (found.n, found.against.left_out, found.against.change) == (1, 1, "same")


@pytest.mark.parametrize("naming", [{}, {"as": "tone"}])
def test_another_function_is_measured_against_the_earlier_one_on_answers_that_no_run_gave(project, server, naming):
    server.answer = "nobody decided this"
    project.write("checks.py", "def lenient(output): return True\ndef strict(output): return output != 'bad'")
    cases = [decided(n, "bad", "fail") for n in range(6)]
    project.suite(cases, engines=[{"python": "checks.py:lenient", **naming}])
    earlier = project.run().run_id
    name = naming.get("as", "strict")
    project.suite(cases, engines=[{"python": "checks.py:strict", **naming}], thresholds={f"{name}.pass": 0.5})
    engines, warnings = against(project, earlier)
    assert engines[name].against.fixed == 6
    assert warnings == []
    assert project.run().changes


def test_a_check_whose_code_has_changed_is_measured_by_the_verdicts_that_the_run_stored(project):
    project.write("checks.py", "def fine(output): return True")
    project.suite([decided(n, "bad", "fail") for n in range(6)], engines=[{"python": "checks.py:fine"}])
    earlier = project.run().run_id
    project.write("checks.py", "def fine(output): return output != 'bad'")
    engines, (warning,) = against(project, earlier)
    assert (engines["fine"].against.fixed, engines["fine"].against.change) == (6, "better")
    assert "only the answers which that run scored" in warning
