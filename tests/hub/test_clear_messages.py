"""Mistakes and mishaps that must be named for what they are."""

import resource
import signal

from tests.support.project import case, passing


def test_awaiting_before_any_run_says_that_nothing_has_run(project):
    project.suite([case("a")])
    assert project.cli("awaiting").stdout.startswith("Nothing has run yet")


def test_decide_on_a_full_disk_exits_3_and_changes_nothing(project):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    project.suite([case("a") | {"notes": "x" * 200_000}])
    project.run()
    before, (row,) = project.dataset.read_bytes(), project.json("awaiting")
    assert "can't be written" in project.cli("decide", row["id"], "pass", code=3, preexec_fn=fill_the_disk).stderr
    assert project.dataset.read_bytes() == before


def test_a_model_in_a_class_is_refused_with_where_it_belongs(project):
    project.prompt(model="big")
    project.suite(passing(1))
    assert "'model' would have no effect. A class names its model with `expertModelId`" in project.refusal()


def test_an_answer_in_chinese_is_measured_in_utf_8_bytes(project):
    project.capability("t", "def f(p):\n    return '中' * p")
    project.suite([case("fits", 1_500_000, regex="中"), case("too long", 3_000_000, regex="中")], target="t")
    project.run()
    fits, too_long = project.samples()
    assert (fits.error, "limit of 8 MB" in too_long.error) == (None, True)
