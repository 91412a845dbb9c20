import random

import pytest

from punica_evals_tui.datatypes.errors import CallFailed
from punica_evals_tui.engines import retrieval
from tests.support.engines import checked, refusal, scored


def verdict(reply, relevant, **options):
    return scored(retrieval.score, "An answer.", {"relevant": relevant}, {"response": reply}, **options)


def test_random_graded_rankings_agree_with_trec_eval():
    import pytrec_eval

    draw, ids = random.Random(7), [f"d{number}" for number in range(40)]
    for _ in range(200):
        k = draw.choice([1, 3, 5, 10, 30])
        grades = {name: draw.choice([0, 0, 1, 1, 2, 3]) for name in draw.sample(ids, draw.randint(1, 25))}
        ranking = draw.sample(ids, draw.randint(1, 35))
        theirs = {"ndcg": "ndcg_cut", "map": "map_cut", "precision": "P", "recall": "recall", "hit": "success"}
        evaluator = pytrec_eval.RelevanceEvaluator(
            {"q": grades}, {f"{name}.{k}" for name in theirs.values()} | {"recip_rank"}
        )
        found = evaluator.evaluate({"q": {name: -float(rank) for rank, name in enumerate(ranking)}})["q"]
        wanted = {f"retrieval.{ours}": found[f"{name}_{k}"] for ours, name in theirs.items()}
        # trec_eval's reciprocal rank has no cut-off of its own.
        wanted["retrieval.mrr"] = found["recip_rank"] if found[f"success_{k}"] else 0
        assert verdict({"sources": ranking}, grades, k=k)["scores"] == pytest.approx(wanted, abs=1e-9)


def test_sources_may_be_objects_and_a_repeat_takes_no_rank():
    hits = [{"meta": {"doc": doc}, "text": f"About {doc}"} for doc in ("a", "a", 7, "z")]
    answer = verdict({"found": {"hits": hits}}, ["7", "z"], path="found.hits", idPath="meta.doc", k=2)
    assert "pass" not in answer
    assert (answer["scores"]["retrieval.mrr"], answer["scores"]["retrieval.recall"]) == (0.5, 0.5)
    assert answer["reason"] == "expected 7, z; found a, 7 (1 of 2 relevant sources not in the first 2)"
    assert answer["detail"] == {
        "ranked": [
            {"rank": 1, "id": "a", "grade": 0, "text": "About a"},
            {"rank": 2, "id": "7", "grade": 1, "text": "About 7"},
        ],
        "missing": ["z"],
    }


def test_k_is_10_and_the_reply_may_be_the_list_itself_or_json_text():
    for reply in (["a"], '{"sources": ["a"]}'):
        assert verdict(reply, "a")["scores"]["retrieval.precision"] == 0.1


def test_a_long_ranking_keeps_its_top_and_its_relevant_sources():
    ranked = verdict({"sources": list(range(1, 1001))}, [900], k=1000)["detail"]["ranked"]
    assert [row["rank"] for row in ranked] == [*range(1, 21), 900]


def test_an_empty_list_scores_0_and_a_missing_one_is_an_error():
    assert set(verdict({"sources": []}, ["a"])["scores"].values()) == {0}
    for reply, said in [
        ({"docs": ["a"]}, "it has docs"),
        ({"sources": None}, "not a list"),
        ("plain text", "no list"),
        ({"sources": [{"doc": "a"}]}, "idPath"),
        ({"sources": [None]}, "no id"),
    ]:
        with pytest.raises(CallFailed, match=said):
            verdict(reply, ["a"])
    assert scored(retrieval.score, "x", {"contains": "x"}) is None


@pytest.mark.parametrize("relevant", [[], {}, [["a"]], [{"id": "a"}], [""], True, {"a": "2"}, {"a": 0.5}, {"a": True}])
def test_a_bad_expectation_is_refused_at_its_case(relevant):
    assert refusal(retrieval.check, {"relevant": relevant}).startswith("c0: ")


def test_check_declares_what_score_reports():
    declared = checked(retrieval.check, {"relevant": ["a"]}, {"relevant": {"a": 0}}, k=3)
    assert [metric["name"] for metric in declared["metrics"]] == list(verdict(["a"], ["a"])["scores"])
    assert (declared["problems"], [warning["caseId"] for warning in declared["warnings"]]) == ([], ["c1"])
    assert "whole number" in refusal(retrieval.check, k=0)
    assert "no option 'topK'" in refusal(retrieval.check, topK=3)
