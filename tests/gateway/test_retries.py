"""Throttling, outages and slow models."""

import asyncio
import threading
import time
from collections import Counter

import pytest

from punica_evals_tui.datatypes.events import Notice
from punica_evals_tui.datatypes.runs import RunOptions
from punica_evals_tui.gateway import attempts
from punica_evals_tui.gateway.rate import AdaptiveRate
from punica_evals_tui.operations import Workbench
from punica_evals_tui.operations.runs import Control, Runs
from tests.support.project import passing
from tests.support.server import Reply, refuse, say


@pytest.fixture
def quick(monkeypatch):
    """Backoffs of a few hundredths of a second, and half a second of patience for each retry."""
    monkeypatch.setattr(attempts, "_FIRST_BACKOFF", 0.02)
    monkeypatch.setattr(attempts, "_LONGEST_BACKOFF", 0.2)
    monkeypatch.setattr(attempts, "OUTAGE_SECONDS_PER_RETRY", 0.5)


def allowing(per_second):
    windows = Counter()

    def answer(request):
        windows[int(request.at)] += 1
        return refuse(429) if windows[int(request.at)] > per_second else request.question

    return answer


def run_watched(project):
    events = []
    result = asyncio.run(Runs(Workbench(project.root)).run([], RunOptions(), Control(events.append)))
    return result, [event.text for event in events if isinstance(event, Notice)]


def test_two_profiles_on_one_server_slow_down_together_and_lose_nothing(project, server):
    other = {"id": "other", "model": "n", "baseUrl": server.url, "maxRetries": 2, "concurrency": 32}
    project.profile(other, maxRetries=2, concurrency=32)
    project.suite(passing(40), variants=[{"id": "v", "model": "other"}])
    server.answer = allowing(20)
    events = []
    options = RunOptions(variants=("v",))
    result = asyncio.run(Runs(Workbench(project.root)).run([], options, Control(events.append))).suites[0]
    assert (result.counts.answered, result.variants[0].metrics["target.okRate"].mean) == (40, 1)
    assert len(server.requests) < 170
    assert any(isinstance(event, Notice) and "limits the rate (429)" in event.text for event in events)
    # Most of the run is waiting for the rate, which is no part of any latency.
    assert max(sample.trace.latency_ms for sample in project.samples()) / 1000 < result.seconds / 2


def simulate(accepts, seconds, demand=200):
    """The requests sent in each second by a caller that would send `demand` a second."""
    now, sent = 0.0, Counter()
    rate = AdaptiveRate("host", lambda _: None, lambda: now)
    while now < seconds:
        if not (wait := rate.take_turn()):
            sent[int(now)] += 1
            if not accepts(now, sent[int(now)]):
                rate.refused(None)
        now += max(wait, 1 / demand)
    return [sent[second] for second in range(seconds)]


def test_the_rate_settles_near_the_limit_and_recovers_when_that_is_lifted():
    sent = simulate(lambda now, nth: nth <= 10 or now > 30, 60)
    assert 10 <= sum(sent[10:30]) / 20 < 14
    assert sent[-1] > 190


@pytest.mark.parametrize("every", [2, 3, 10])
def test_refusals_that_slowing_down_does_not_end_are_no_reason_to_crawl(every):
    requests = iter(range(10**9))
    assert simulate(lambda *_: next(requests) % every, 60)[-1] > 100


@pytest.mark.parametrize("answers_first", [0, 3])
@pytest.mark.usefixtures("quick")
def test_a_429_that_never_ends_stops_the_run(project, server, answers_first):
    project.profile(maxRetries=2)
    project.suite(passing(200))
    server.in_turn(*["ok"] * answers_first, refuse(429))
    result = project.run()
    assert (result.status, "HTTP 429" in result.reason, len(server.requests) < 80) == ("error", True, True)


@pytest.mark.usefixtures("quick")
def test_one_case_that_is_always_throttled_is_one_failed_call(project, server):
    project.profile(maxRetries=2, concurrency=2)
    project.suite(passing(6))
    server.answer = lambda request: refuse(429) if request.question == "ok 1" else "ok"
    result = project.run()
    assert (result.status, result.counts.failed) == ("completed", 1)


def test_with_no_retries_a_429_is_a_failed_call(project, server):
    project.profile(concurrency=1)
    project.suite(passing(3))
    server.in_turn("ok", refuse(429), "ok")
    assert (project.run().counts.failed, len(server.requests)) == (1, 3)


def down_for(seconds, fault):
    """Four answers, then the fault for that long."""
    times = []

    def answer(request):
        times.append(request.at)
        return fault if len(times) > 4 and request.at < times[4] + seconds else "ok"

    return answer


@pytest.mark.parametrize("fault", [refuse(503), refuse(500), Reply(drop=True)], ids=["503", "500", "dropped"])
@pytest.mark.usefixtures("quick")
def test_a_short_outage_is_waited_out(project, server, fault, monkeypatch):
    monkeypatch.setattr(attempts, "_FIRST_BACKOFF", 0.1)
    project.profile(maxRetries=3, concurrency=4)
    project.suite(passing(30))
    server.answer = down_for(1, fault)
    result, notices = run_watched(project)
    assert result.suites[0].counts.answered == 30
    assert any("the server to come back" in text for text in notices)


@pytest.mark.usefixtures("quick")
def test_a_server_that_restarts_is_waited_for(project, server):
    project.profile(maxRetries=4, concurrency=1)
    project.suite(passing(3))
    server.answer = Reply(say("ok").body, headers={"Connection": "close"})
    listener, seen = server._http, []

    def watch(event):
        if not seen and type(event).__name__ == "SampleDone":
            seen.append(time.monotonic())
            listener.shutdown()
            listener.server_close()
        elif isinstance(event, Notice) and "to come back" in event.text and len(seen) == 1:
            seen.append(event.text)
            server._http = type(listener)(listener.server_address, listener.RequestHandlerClass)
            threading.Thread(target=server._http.serve_forever, args=(0.02,), daemon=True).start()

    result = asyncio.run(Runs(Workbench(project.root)).run([], RunOptions(), Control(watch)))
    assert (result.suites[0].counts.answered, "connection refused" in seen[1]) == (3, True)


@pytest.mark.usefixtures("quick")
def test_a_long_outage_stops_the_run(project, server):
    project.profile(maxRetries=1, concurrency=4)
    project.suite(passing(60))
    server.answer = down_for(600, refuse(503))
    assert "20 calls in a row" in project.run().reason


@pytest.mark.usefixtures("quick")
def test_one_case_that_breaks_a_healthy_server_gets_only_its_retries(project, server):
    project.profile(maxRetries=2, concurrency=1)
    project.suite(passing(3))
    server.answer = lambda request: refuse(500) if request.question == "ok 1" else "ok"
    assert (project.run().counts.failed, len(server.requests)) == (1, 5)


@pytest.mark.usefixtures("quick")
def test_a_slow_answer_is_paid_for_twice_at_most(project, server):
    project.profile(maxRetries=4, timeoutSeconds=0.5)
    project.suite(passing(3))
    server.answer = lambda request: say("ok", delay=30 * (request.question != "ok 0"))
    result = project.run()
    assert (result.counts.failed, len(server.requests)) == (2, 5)
    assert "raise timeoutSeconds in .punica/llm-profiles.yaml" in result.reason


@pytest.mark.usefixtures("quick")
def test_time_outs_get_every_retry_once_a_retry_has_helped(project, server):
    project.profile(maxRetries=4, timeoutSeconds=0.3, concurrency=1)
    project.suite(passing(2))
    late = say("late", delay=30)
    server.in_turn(late, "ok", late, late, late, "ok")
    assert project.run().counts.answered == 2
