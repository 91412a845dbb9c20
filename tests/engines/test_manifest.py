from tests.support.project import case
from tests.support.server import say

VALID = """stages:
- {id: a, capability: flow.validate}
- {id: b, kind: gate, capability: evals.suite.run, input: {suite: '${a.reason}'}}"""
FLOWS = {
    "valid": (f"Here you are:\n```yaml\n{VALID}\n```", [1, 1, 1, 1, 1], "valid"),
    "json": ('{"stages": [{"id": "a", "capability": "llm.chat"}]}', [1, 1, 1, 1, 1], "valid"),
    "bad yaml": ("stages: [a: : b", [0, 0, 0, 0, 0], "not valid YAML"),
    "no stages": ("steps: []", [1, 0, 0, 0, 0], "'stages' is missing"),
    "unknown": (VALID.replace("flow.validate", "make.tea"), [1, 1, 0, 1, 0], "'make.tea', which is not in the catalog"),
    "dangling": (VALID.replace("${a.", "${z."), [1, 1, 1, 0, 0], "${z.reason}, which names no earlier stage"),
    "twice": (VALID.replace("id: b", "id: a"), [1, 1, 1, 0, 0], "already used"),
}


def test_each_kind_of_flow_gets_its_scores_and_reason(project):
    project.suite([case(name, flow[0]) for name, flow in FLOWS.items()], engines=["manifest"])
    assert project.run().counts.judged == len(FLOWS)
    for sample in project.samples():
        _, scores, reason = FLOWS[sample.case_id]
        names = ("parses", "schema", "capabilities", "references", "valid")
        assert [sample.scores[f"manifest.{name}"] for name in names] == scores, sample.case_id
        assert reason in sample.verdicts["manifest"].reason


def test_another_validator_can_be_named(project):
    engines = [{"id": "manifest", "options": {"validator": "mine"}}]
    project.suite([case("a")], engines=engines)
    assert "the validator 'mine' is not in the catalog" in project.refusal()
    project.capability("mine", "def f(p): return {'pass': p['flow'] == 'a'}")
    assert project.run().metrics["manifest.valid"].mean == 1


def test_a_flow_that_was_cut_off_is_not_valid(project, server):
    server.answer = say(VALID, "length")
    project.suite([case("a")], engines=["manifest"])
    result = project.run()
    assert (result.passed, result.metrics["manifest.valid"].mean) == (False, 0)


def test_an_unknown_option_is_refused(project):
    project.suite([case("a")], engines=[{"id": "manifest", "options": {"validater": "mine"}}])
    assert "Did you mean 'validator'?" in project.refusal()
