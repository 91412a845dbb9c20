"""A small real RAG service behind HTTP: MiniLM finds the passages, and the best one is the answer."""

import pytest

from tests.support.project import case
from tests.support.server import Reply

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGES = {
    "returns": "Unused bicycles can be sent back within 30 days.",
    "refunds": "Money is paid back to your card within 10 days.",
    "shipping": "Delivery takes 5 days.",
    "abroad": "Parcels to Spain and France cost 25 euros.",
    "frames": "Frames are guaranteed for 5 years.",
    "batteries": "The battery of an e-bike is guaranteed for 2 years.",
    "hours": "We are open from 9 to 18, and closed on Sunday.",
    "address": "The shop is in Lisbon, next to the station.",
    "children": "We sell bicycles for children aged 3 to 12.",
    "punctures": "Mending a flat tyre costs 8 euros.",
    "helmets": "Helmets come in three sizes.",
    "jobs": "We hire mechanics every spring.",
}
QUESTIONS = [
    ("Can I return an unused bike?", "returns", "30 days"),
    ("When do I get my refund on my credit card?", "refunds", "10 days"),
    ("What does it cost to post something to Madrid?", "abroad", "25 euros"),
    ("What are your opening hours?", "hours", "9 to 18"),
    ("Do you have bikes for kids?", "children", "3 to 12"),
    ("How much is a puncture repair for my tire?", "punctures", "8 euros"),
    ("Where is the store?", "address", "Lisbon"),
    ("How long is the warranty on an electric bike's battery?", "batteries", "2 years"),
]


@pytest.fixture(scope="module")
def model():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL, device="cpu")


def test_retrieval_moves_with_the_retriever_and_not_with_the_answers(project, make_server, model):
    index = model.encode(list(PASSAGES.values()), normalize_embeddings=True)
    ids, fixed_answer = list(PASSAGES), None

    def ask(request):
        best = (index @ model.encode(request.body)).argsort()[::-1][:3]
        sources = [{"id": ids[at], "text": PASSAGES[ids[at]]} for at in best]
        return Reply({"answer": fixed_answer or sources[0]["text"], "sources": sources})

    service = make_server()
    service.answer = ask
    project.capability("rag", http={"url": service.url})
    project.profile({"id": "embedder", "provider": "local", "model": MODEL})
    project.suite(
        [case(name, text, relevant=[name], contains=fact, reference=PASSAGES[name]) for text, name, fact in QUESTIONS],
        target={"kind": "capability", "id": "rag", "output": "answer"},
        engines=[
            {"id": "retrieval", "options": {"k": 3}},
            {"id": "similarity", "options": {"measures": ["cosine"], "model": "embedder"}},
            "assert",
        ],
        thresholds={"retrieval.recall": 0.8, "assert.pass": 0.7},
        top={"baselineUpdate": "onPass"},
    )

    def retrieval(result):
        return {name: metric for name, metric in result.metrics.items() if name.startswith("retrieval.")}

    assert project.run().passed

    fixed_answer = "Please ask in the shop."
    bad_answers = project.run()
    assert not bad_answers.passed and "retrieval" not in bad_answers.reason
    assert [metric.delta for metric in retrieval(bad_answers).values()] == [0] * 6
    assert bad_answers.metrics["assert.pass"].change == "worse"
    references = model.encode([PASSAGES[name] for _, name, _ in QUESTIONS])
    cosine = model.similarity(model.encode([fixed_answer]), references).mean().item()
    assert bad_answers.metrics["similarity.cosine"].mean == pytest.approx(cosine, abs=0.001)

    # An index that is out of step with its passages.
    ids, fixed_answer = ids[1:] + ids[:1], None
    bad_search = project.run()
    assert not bad_search.passed and "retrieval.recall" in bad_search.reason
    assert all(metric.delta < 0 for metric in retrieval(bad_search).values())
    assert bad_search.metrics["retrieval.ndcg"].change == "worse"
