import punica_evals_tui
from punica_evals_tui.store import baseline
from tests.support.project import case, passing, wait_for
from tests.support.server import say


def run_all(project):
    return punica_evals_tui.run(root=project.root, update_baseline=True)


def test_suites_run_together_within_the_servers_limit(project, server):
    project.profile(concurrency=8)
    server.answer = say("ok", delay=0.3)
    project.suites(*(project.entry(f"s{n}", passing(2)) for n in range(6)))
    assert (run_all(project).passed, server.peak) == (True, 8)


def test_a_suite_with_on_failure_stop_holds_back_the_later_ones(project, server):
    server.answer = say("ok", delay=0.1)
    project.suites(project.entry("first", passing(2), onFailure="stop"), project.entry("later", passing(1)))
    assert (run_all(project).passed, server.peak) == (True, 2)


def test_a_slow_server_holds_up_no_other(project, server, make_server):
    slow = make_server()
    slow.answer = say("late", delay=120)
    project.capability("slow", http={"url": slow.url})
    project.suites(project.entry("stuck", passing(40), target="slow"), project.entry("s", passing(40)))
    process = project.start("run")
    try:
        wait_for(lambda: len(server.requests) == 40)
    finally:
        process.kill()
        process.communicate()
    assert len(slow.requests) <= 8


def test_the_baseline_is_written_once_for_all_suites(project, monkeypatch):
    writes, write = [], baseline.write_atomically
    monkeypatch.setattr(baseline, "write_atomically", lambda *arguments: writes.append(write(*arguments)))
    project.suites(*(project.entry(f"s{n}", [case("a", contains="a")]) for n in range(20)))
    assert (sum(suite.baseline_updated for suite in run_all(project).suites), len(writes)) == (20, 1)
