import asyncio
import random

import pytest

from punica_evals_tui.engines import similarity
from punica_evals_tui.engines.similarity.measures import cosine, rouge_l
from tests.support.engines import checked, refusal, scored
from tests.support.project import case
from tests.support.server import Reply


def check(payload):
    return asyncio.run(similarity.check(payload, None))


def verdict(output, reference, **options):
    return scored(similarity.score, output, {"reference": reference}, None, None, **options)


@pytest.mark.parametrize(
    ("output", "reference", "exact", "f1"),
    [
        ("The  Eiffel Tower!", "eiffel tower", 1, 1),
        ("U.S.A.", "usa", 1, 1),
        ("in Paris, France", "Paris", 0, 0.5),
        ("go go go", "go home", 0, 0.4),
        ("tower Eiffel", "Eiffel tower", 0, 1),
        ("Lyon", ["Paris", "lyon"], 1, 1),
        ("1969", 1969, 1, 1),
        ("314", "3.14", 0, 0),
        ("12", "1/2", 0, 0),
        ("-5", "5", 0, 0),
        ("5", ".5", 0, 0),
        ("It is −3.14.", "it is -3.14", 1, 1),
        ("$1,000", "1000", 1, 1),
        ("COVID-19", "covid19", 1, 1),
        ("北京。", "北京", 1, 1),
        ("在北京", "北京", 0, 0.8),
        ("a.", "A", 1, 1),
        ("The", "A", 0, 0),
        ("-", "+", 0, 0),
        ("", "The", 0, 0),
        ("<think>Paris</think>Lyon", "Paris", 0, 0),
    ],
)
def test_squads_measures(output, reference, exact, f1):
    answer = verdict(output, reference, measures=["exact", "f1"])
    assert answer["scores"] == pytest.approx({"similarity.exact": exact, "similarity.f1": f1})
    assert "pass" not in answer


def test_the_reason_shows_the_closest_reference_beside_the_answer():
    assert verdict("in Paris", ["Lyon", "Paris"]) == {
        "scores": {"similarity.f1": pytest.approx(2 / 3)},
        "reason": 'expected "Paris", found "in Paris"',
        "cause": "partly like the reference",
    }
    assert scored(similarity.score, "x", {"contains": "x"}, None, None) is None


def test_rouge_l_agrees_with_rouge_score_on_english():
    from rouge_score.rouge_scorer import RougeScorer

    scorer, draw = RougeScorer(["rougeL"]), random.Random(3)
    words = ["The", "the", "cat's", "sat,", "on", "a", "well-made", "mat.", "3.50", "snake_case", "—", "isn’t", "\n"]
    for _ in range(300):
        answer, reference = (" ".join(draw.choices(words, k=draw.randint(0, 60))) for _ in range(2))
        assert rouge_l(answer, reference) == pytest.approx(scorer.score(reference, answer)["rougeL"].fmeasure)


@pytest.mark.parametrize(
    ("text", "near"),
    [
        ("商店星期天不营业。", "商店星期一不营业"),
        ("Магазин закрыт в воскресенье", "магазин закрыт в среду"),
        ("दुकान रविवार को बंद है", "दुकान सोमवार को बंद है"),
    ],
)
def test_rouge_l_reads_other_scripts(text, near):
    assert verdict(text, text, measures="rougeL")["scores"] == {"similarity.rougeL": 1}
    assert 0.7 < rouge_l(near, text) < 0.9


def test_long_texts_are_measured():
    words = [f"w{number}" for number in range(10_000)]
    found = verdict(" ".join(words[::2]), " ".join(words), measures=["rougeL"])
    assert found["scores"]["similarity.rougeL"] == pytest.approx(2 / 3)


def test_cosine_does_not_depend_on_a_vectors_length():
    assert [cosine([3, 4], other) for other in ([6, 8], [-4, 3], [-3, -4], [0, 0], [1, 0])] == [1, 0, -1, 0, 0.6]


@pytest.mark.parametrize("reference", ["", " ", [], ["a", None], {"text": "a"}, True])
def test_a_bad_reference_is_refused_at_its_case(reference):
    assert refusal(check, {"reference": reference}).startswith("c0: ")


def test_check_declares_the_chosen_measures_and_refuses_others():
    declared = checked(check, {"reference": "a"}, measures=["rougeL", "exact"])
    assert declared["metrics"] == [{"name": f"similarity.{name}", "unit": True} for name in ("rougeL", "exact")]
    assert "Did you mean 'rougeL'" in refusal(check, measures=["rouge"])
    assert "only the measure cosine" in refusal(check, model="embedder")
    assert "limit of 20,000 words" in refusal(check, {"reference": "a " * 20_001}, measures=["rougeL"])
    assert "needs an embedding model" in refusal(check, measures=["cosine"])


def test_cosine_embeds_each_distinct_text_once_and_the_best_reference_counts(project, make_server):
    vectors, embedder = {"north": [0, 2], "east": [3, 0], "north-east": [3, 4]}, make_server()
    embedder.answer = lambda request: Reply(
        {"data": [{"index": at, "embedding": vectors[text]} for at, text in enumerate(request.body["input"])]}
    )
    project.profile(
        {"id": "embedder", "provider": "openai", "model": "e", "baseUrl": embedder.url},
        {"id": "chat-only", "provider": "anthropic", "model": "c", "baseUrl": embedder.origin},
    )
    cases = [case(f"c{number}", "north", reference=["east", "north-east"]) for number in range(5)]

    def run(model):
        project.suite(cases, engines=[{"id": "similarity", "options": {"measures": ["cosine"], "model": model}}])
        return project.run()

    assert "embed" in project.refusal(lambda: run("chat-only"))
    assert run("embedder").metrics["similarity.cosine"].mean == pytest.approx(0.8)
    assert sorted(text for request in embedder.requests for text in request.body["input"]) == sorted(vectors)
