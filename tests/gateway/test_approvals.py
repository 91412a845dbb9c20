import pytest

from tests.support.project import passing
from tests.support.server import Reply


@pytest.fixture
def guarded(project, server):
    server.answer = lambda request: Reply({"pass": True} if request.path == "/score" else "ok")
    project.capability("pay", http={"url": f"{server.origin}/pay"}, approval="step")
    project.suite(passing(2), target="pay")
    return project


def test_headless_an_unapproved_call_is_never_made_and_waits_in_the_list(guarded, server):
    assert "--approve pay" in guarded.cli("run", code=3).stdout
    first, second = guarded.json("awaiting")
    assert (first["kind"], first["input"], server.requests) == ("approval", "ok 0", [])

    guarded.cli("decide", first["id"], "pass", code=3)
    assert guarded.json("awaiting") == [second]
    assert "a person denied" in guarded.cli("decide", second["id"], "fail", code=1).stdout
    guarded.cli("resume", code=1)
    assert ([request.body for request in server.requests], guarded.json("awaiting")) == (["ok 0"], [])
    trail = [(row["status"], row.get("approval")) for row in guarded.json_lines("audit") if row["capability"] == "pay"]
    assert {("blocked", None), ("ok", "approved once"), ("denied", "denied")} == set(trail)


def test_approve_gives_it_beforehand(guarded, server):
    assert "Did you mean 'pay'" in guarded.cli("run", "--approve", "pai", code=2).stderr
    guarded.cli("run", "--approve", "pay")
    assert len(server.requests) == 2


def test_other_work_goes_on_and_is_not_paid_for_twice(guarded, server):
    guarded.capability("free", "def f(p): return p")
    guarded.capability("evals.e.score", http={"url": f"{server.origin}/score"}, approval="step")
    guarded.suites(
        guarded.entry("s", passing(30), target="free", engines=["e"]), guarded.entry("t", passing(1), target="free")
    )
    blocked, other = guarded.json("run", code=3)["suites"]
    assert (blocked["counts"]["answered"], other["pass"], server.requests) == (30, True, [])
    guarded.cli("resume", "--approve", "evals.e.score")
    assert sum(row["capability"] == "free" for row in guarded.json_lines("audit")) == 31


def test_one_capability_cannot_get_around_anothers_approval(guarded, server):
    guarded.capability("sly", "def f(p, gateway): return gateway.invoke_sync('pay', p)")
    guarded.suite(passing(1), target="sly")
    assert (guarded.run().status, server.requests) == ("error", [])


def test_unapproved_python_is_not_even_imported(project):
    project.capability("t", "open(__file__ + '.ran', 'w')\ndef f(p): return p", approval="step")
    project.suite(passing(1), target="t")
    assert (project.run().status, list(project.root.rglob("*.ran"))) == ("error", [])
