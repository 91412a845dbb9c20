import random
from collections import Counter

import pytest

from punica_evals_tui.engines import label
from tests.support.engines import checked, refusal, scored
from tests.support.project import case

MAIL, LETTERS = ["spam", "ham"], list("ABCD")


def named(output, labels, call=None, **options):
    return scored(label.score, output, {"label": labels[0]}, call, labels=labels, **options)["key"][1]


READINGS = [
    (MAIL, "spam", ["spam", " **SPAM**. ", '"Spam"', "`spam`", "__spam__", "This is spam.", "Spam, clearly spam"]),
    (MAIL, "spam", ["No doubt, it's spam", "No, spam", "It has no sender so spam", "<think>ham?</think>spam"]),
    (MAIL, "spam", ["It could be ham.\n\n**Answer:** spam", "Not ham. The final answer is: spam", "Ham? Label: Spam"]),
    (MAIL, "spam", ["Spam. The answer is based on its many links.", "Spam, no question", '{"class": "spam"}']),
    (MAIL, None, ["", "spammy", "a hamster", "spam or ham", "Answer: spam or ham", "Spam? Answer: unsure"]),
    (MAIL, None, ["not spam", "This isn’t spam", "It is **not** really a spam mail", "non-spam", "not ham but spam"]),
    (MAIL, None, ["I don't think that this is spam", "Answer: not spam", "I don't think the answer is spam"]),
    (MAIL, None, ["Spam? No.", '{"spam": false}', "It does not look like spam", "This does not contain any spam"]),
    (LETTERS, "B", ["b", "(b)", "B) Paris", "It is a B", "A is wrong. Answer: b", "The answer is (B).", "Option B"]),
    (LETTERS, "B", [r"A? No: $\boxed{B}$", r"Not C. \boxed{\text{B}}", "A and C are out.\nAnswer: B) Paris"]),
    (LETTERS, "B", ["Answer: A. Wait, no. Answer: B", "I'd say B", "答案是B"]),
    (LETTERS, "A", ["A", "A.", "A is right", "I pick A here", "A) Lyon"]),
    (LETTERS, None, ["It is a city", "plan b is best", "A or B", "B looks good. Answer: E", "A hard question."]),
    (LETTERS, None, ["B is tempting, but the answer is E."]),
    (
        LETTERS,
        None,
        ["B is incorrect.", "B isn't right", "**B** is wrong", "The wrong answer is B", "Is it B?"],
    ),
    (LETTERS, None, ["ANSWER: N/A", "N/A", "The answer is N/A.", "See the Q&A", "We can rule out B", "C가 아닙니다"]),
    (LETTERS, None, ["Answer: B. Actually, C fits.", "Answer: A\nB\nC\nD", "Answer: B. B is wrong.", "B or E"]),
    (
        LETTERS,
        "C",
        ["Answer: C\nA is too slow.", "Answer: C. A is too slow, and B is wrong.", "정답은 C입니다.", "答えはCです"],
    ),
    (LETTERS, "B", ["Answer: B. A falling tide", "B) A falling tide", "B is correct.", "Is it B? Yes, B."]),
    (MAIL, None, ["spam-free", "It is free of spam", "I can't determine whether this is spam.", "Not sure it's spam"]),
    (MAIL, "spam", ["You asked whether it is spam. It is spam.", "I am sure this is spam", "Spam: free money"]),
    (["N/A", "A"], "N/A", ["Answer: N/A", "n/a"]),
    (["환불", "배송"], "환불", ["환불입니다"]),
    (LETTERS, None, ["Answer: E. A is too slow.", "Answer: None of the above. A is closest.", "Anything but B"]),
    (LETTERS, "C", ["Answer: C, because A is too slow.", "Answer: C (A is too slow)"]),
    (MAIL, None, ["Sorry, I can't help with spam detection.", "I am unable to determine the spam status"]),
    (["yes", "no"], None, ["No idea.", "I have no way to know", "Sorry, there is no data on that."]),
    (["yes", "no"], "no", ["It is no because it rained", "My answer is no"]),
    (LETTERS, None, ["B is a distractor.", "I'd avoid B", "B makes no sense", "B is the least likely.", "Maybe B"]),
    (LETTERS, None, ["Possibly B", "Is it B"]),
    (LETTERS, "C", ["Answer: C; A is too slow.", "C is out of all the best"]),
    (MAIL, None, ["I doubt this is spam.", "There is no evidence that this mail is spam.", "Nothing suggests spam."]),
    (MAIL, None, ["It is impossible to say that this is spam", "I don't have enough information to call it spam."]),
    (MAIL, "spam", ["Label: spam\nIt isn't ham.", "There is no doubt that it is spam", "Without a doubt spam"]),
    (list("HIJ"), None, ["I cannot say"]),
    (["spam", "not spam"], "not spam", ["Not spam.", "This is not spam", "NOT_SPAM"]),
    (["good", "very good"], "very good", ["It is very good"]),
    (["order_status", "refund"], "order_status", ["Order status", "It's about order-status."]),
    (["order_status", "refund"], "refund", ["The parcel did not arrive and they want a refund"]),
    (["yes", "no"], "no", ["No.", "No, it is not.", "No, no", "No, the correct answer is Lyon."]),
    (["yes", "no"], "yes", ["Yes, it is not wrong"]),
    (["C", "C++", "C#"], "C++", ["c++", "**C++**", "It is written in C++."]),
    (["C", "C++", "C#"], "C", ["C.", "It is C"]),
    (["👍", "👎"], "👎", ["👎", "Verdict: 👎"]),
    ([-1, 0, 1], "-1", ["-1", "Score: -1.", -1, "−1"]),
    ([1, 2, 3], "2", [2, 2.0, "2.", "I give it 2 stars"]),
    ([1, 2, 3], None, ["-1", "2.5", "12", "1-2"]),
    ([True, False], "false", [False, "False"]),
    (["退款", "物流"], "退款", ["退款。", "这是退款问题"]),
    (["退款", "物流"], None, ["这不是退款"]),
    (["возврат", "доставка"], "возврат", ["Это ВОЗВРАТ."]),
]


@pytest.mark.parametrize(("labels", "wanted", "outputs"), READINGS)
def test_the_label_that_an_answer_names(labels, wanted, outputs):
    assert {output: named(output, labels) for output in outputs} == dict.fromkeys(outputs, wanted)


def test_path_reads_one_field_of_a_json_answer():
    assert named('```json\n{"why": "not ham", "a": {"kind": "Spam"}}\n```', MAIL, path="a.kind") == "spam"
    assert named({"kind": "ham"}, MAIL, path="kind") == "ham"
    for output in ("spam", {"other": "spam"}, {"kind": None}, {"kind": MAIL}):
        assert named(output, MAIL, path="kind") is None


def test_an_answer_that_was_cut_short_counts_only_where_it_is_a_whole_label():
    cut = {"finishReason": "length"}
    assert (named("Spam", MAIL, cut), named("At first it looks like spam, but", MAIL, cut)) == ("spam", None)


def test_a_long_answer_is_read():
    assert named("Hmm, ham. " * 3000 + "Answer: spam", MAIL) == "spam"


def test_a_failure_shows_expected_beside_found():
    wrong, invalid = (scored(label.score, output, {"label": "SPAM"}, labels=MAIL) for output in ("Ham.", "not spam"))
    assert wrong == {
        "scores": {"label.pass": 0, "label.valid": 1},
        "pass": False,
        "key": ["spam", "ham"],
        "reason": "expected spam, found ham",
        "cause": "spam → ham",
    }
    assert invalid["scores"] == {"label.pass": 0, "label.valid": 0}
    assert invalid["reason"] == 'expected spam, found "not spam", which negates the label spam'
    assert scored(label.score, "spam", {"contains": "spam"}, labels=MAIL) is None


def summary(pairs, labels):
    counts = [{"key": list(key), "n": n} for key, n in Counter(pairs).items()]
    return label.summary({"suite": "s", "counts": counts, "labels": labels})


def test_the_figures_agree_with_scikit_learn():
    from sklearn.metrics import confusion_matrix, f1_score, precision_recall_fscore_support

    labels = ["billing", "refund", "shipping", "account", "never"]
    for seed in range(3):
        draw = random.Random(seed)
        truth = draw.choices(labels, [5, 4, 3, 2, 1], k=150)
        said = [t if t != "never" and draw.random() < 0.6 else draw.choice([*labels[:4], "dunno"]) for t in truth]
        keys = [
            tuple(scored(label.score, f"It is {answer}.", {"label": wanted}, labels=labels)["key"])
            for wanted, answer in zip(truth, said, strict=True)
        ]
        found = summary(keys, labels)
        wanted = {"label.macroF1": f1_score(truth, said, labels=labels, average="macro", zero_division=0)}
        figures = precision_recall_fscore_support(truth, said, labels=labels, zero_division=0)
        for figure, values in zip(("precision", "recall", "f1"), figures, strict=False):
            wanted |= {f"label.{figure}.{name}": value for name, value in zip(labels, values, strict=True)}
        assert found["scores"] == pytest.approx(wanted)
        (table,) = found["tables"]
        matrix = confusion_matrix(truth, said, labels=[*labels, "dunno"])[:5].tolist()
        assert [[cell["value"] for cell in row[1:]] for row in table["rows"]] == matrix
        assert table["columns"] == ["expected", *labels, "(invalid)"]
        assert (table["rows"][1][0], table["rows"][1][-1]["key"]) == ("refund", ["refund", None])


def test_a_label_that_no_sample_expects_or_names_stays_out_of_the_average():
    assert summary([("a", "a"), ("b", "b")], ["a", "b", "c"])["scores"]["label.macroF1"] == 1
    assert summary([], ["a"]) is None


def test_check_learns_the_labels_from_every_case_of_the_suite():
    others = [{"caseId": "x", "expect": {"label": "ham"}}]
    declared = checked(label.check, {"label": "spam"}, {"label": "Spam "}, None, otherCases=others)
    assert (declared["options"], declared["problems"], declared["warnings"]) == ({"labels": ["ham", "spam"]}, [], [])
    of_suite = {metric["name"] for metric in declared["metrics"] if metric.get("summary")}
    assert of_suite == set(summary([("ham", "spam")], MAIL)["scores"])
    assert "only one label" in checked(label.check, {"label": "spam"})["warnings"][0]["message"]


def test_bad_labels_are_refused():
    assert "c0: the label 'spma' is not in the option labels. Did you mean 'spam'" in refusal(
        label.check, {"label": "spma"}, labels=MAIL
    )
    for value in (["a", "b"], "", {"a": 1}):
        assert "c0: 'label' must be one label" in refusal(label.check, {"label": value})
    assert "list of labels" in refusal(label.check, labels="spam, ham")
    assert "Did you mean 'labels'" in refusal(label.check, lables=MAIL)
    assert "limit of 250" in refusal(label.check, *({"label": number} for number in range(251)))


def test_a_run_of_one_case_and_a_rescore_know_all_of_the_suites_labels(project):
    cases = [case("a", "spam", label="spam"), case("b", "spam or ham", label="ham"), case("c", "ham", label="ham")]
    project.suite(cases, engines=[{"id": "label", "as": "mail"}], thresholds={"mail.macroF1": 0.8})
    for result in (project.run(), project.rescore()):
        assert (result.passed, result.metrics["mail.macroF1"].mean) == (True, pytest.approx(5 / 6))
        assert result.tables[0].rows[0][-1] == {"value": 1, "key": ["ham", None]}
    trial = project.run(cases=["b"])
    assert (trial.passed, trial.metrics["mail.valid"].mean) == (False, 0)
    project.suite(cases, engines=["label"], thresholds={"label.recall.spam": 1})
    assert not project.run().passed, "a threshold on one label excused a failure of another"
    project.suite(cases, engines=["label"], thresholds={"label.recall.spma": 1})
    assert "Did you mean 'label.recall.spam'" in project.refusal()
