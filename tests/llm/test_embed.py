import asyncio

import pytest

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.gateway.endpoint import CallContext, CallError
from punica_evals_tui.llm.router import Embeddings
from punica_evals_tui.workspace.profiles import Profiles
from tests.support.server import Reply, refuse

MINI = "sentence-transformers/all-MiniLM-L6-v2"


def lengths(request, most=100):
    """Embeds a text as [its length, 1], out of order and, as Gemini does, without an index of 0."""
    texts = request.body["input"]
    if len(texts) > most or "" in texts or "bad" in texts:
        return refuse(400, "invalid input")
    rows = [{"embedding": [len(text), 1]} | ({"index": n} if n else {}) for n, text in enumerate(texts)]
    return Reply({"data": rows[::-1], "model": "e", "usage": {"prompt_tokens": 7 * len(texts)}})


@pytest.fixture
def embedder(project, server, connect):
    project.profile(price={"input": 1e6, "output": 0})
    server.answer = lengths
    return connect(Embeddings)


def together(embedder, *text_lists):
    calls = [embedder.attempt({"texts": texts}, None) for texts in text_lists]
    return asyncio.gather(*calls, return_exceptions=True)


async def test_concurrent_callers_share_requests_and_each_text_is_paid_for_once(embedder, server):
    answers = await together(embedder, *(["x" * n, "same", "x" * n] for n in range(1, 151)))
    assert [answer["embeddings"] for answer in answers] == [[[n, 1], [4, 1], [n, 1]] for n in range(1, 151)]
    assert sorted(len(request.body["input"]) for request in server.requests) == [23, 64, 64]
    assert sum(answer["usage"]["inputTokens"] for answer in answers) == 7 * 151
    assert sum(answer["costUsd"] for answer in answers) == pytest.approx(7 * 151)
    (again,) = await together(embedder, ["same"])
    assert (again["usage"]["inputTokens"], again["costUsd"], again["model"], len(server.requests)) == (0, 0, "e", 3)
    assert server.requests[0].path == "/v1/embeddings"


async def test_long_texts_are_spread_over_requests_within_the_profiles_concurrency(project, server, connect):
    project.profile(concurrency=2)
    server.answer = lambda request: Reply(lengths(request).body, delay=0.1)
    (answer,) = await together(connect(Embeddings), [letter * 100_000 for letter in "абвг"])
    assert (len(server.requests), server.peak <= 2, answer["costUsd"]) == (4, True, None)


async def test_a_refused_text_or_a_smaller_limit_fails_no_other_caller(embedder, server):
    server.answer = lambda request: lengths(request, most=2)
    good, bad, empty = await together(embedder, ["a", "bb", "ccc"], ["dddd", "bad"], [""])
    assert (good["embeddings"], len(empty["embeddings"])) == ([[1, 1], [2, 1], [3, 1]], 1)
    assert ("HTTP 400" in str(bad), bad.retry, bad.spent.cost_usd > 0) == (True, False, True)


@pytest.mark.parametrize(
    "reply", [refuse(429), Reply({"data": [{"embedding": [1]}]}), Reply({"data": [{"embedding": "AAAA"}] * 2})]
)
async def test_a_failed_batch_is_asked_for_again(embedder, server, reply):
    server.answer = reply
    (error,) = await together(embedder, ["a", "bb"])
    assert (type(error), error.retry, error.throttled) == (CallError, True, reply.status == 429)
    server.answer = lengths
    assert (await together(embedder, ["a", "bb"]))[0]["embeddings"] == [[1, 1], [2, 1]]


async def test_a_caller_that_gives_up_leaves_the_text_and_its_cost_to_the_next(embedder):
    first = asyncio.create_task(embedder.attempt({"texts": ["a"]}, None))
    await asyncio.sleep(0)
    first.cancel()
    assert (await together(embedder, ["a"]))[0]["costUsd"] == 7


async def test_no_texts_make_no_request_and_load_no_model(project, connect):
    project.profile(provider="local", model="no/such-model")
    answer = await connect(Embeddings).call({"texts": []}, CallContext())
    assert (answer["embeddings"], answer["costUsd"]) == ([], 0)


async def test_what_cannot_embed_is_bad_input(project, connect):
    router = Embeddings(Profiles(), project.root)
    with pytest.raises(BadInput, match="needs a list of texts"):
        router.route({"texts": "one"})
    with pytest.raises(BadInput, match="is a chat model"):
        router.named(None).verify()
    project.profile(provider="anthropic")
    with pytest.raises(BadInput, match="local or openai"):
        connect(Embeddings)


async def test_the_local_model_agrees_with_sentence_transformers(project, connect):
    project.profile(provider="local", model=MINI)
    texts = ["The shop is in Lisbon.", "Where is the store?", "", " Привет, 世界 🙂\n", "a long text " * 80]
    embedder = connect(Embeddings)
    (answer,) = await together(embedder, texts)

    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(MINI, device="cpu").encode(texts)
    assert abs(expected - answer["embeddings"]).max() < 1e-5


async def test_the_local_model_reads_the_end_of_a_text_past_its_length(project, connect):
    project.profile(provider="local", model=MINI)
    right = "The shop in Lisbon opens at nine and closes at six. " * 25
    spoilt = right + "Quantum frogs juggle purple tractors. " * 100
    (answer,) = await together(connect(Embeddings), [right, spoilt])
    assert sum(one * other for one, other in zip(*answer["embeddings"], strict=True)) < 0.7
