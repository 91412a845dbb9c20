"""What counts as a change to a capability or a judge."""

import pytest

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.gateway.catalog import Catalog
from punica_evals_tui.operations import Workbench
from tests.support.project import case, passing


def endpoint(project):
    return Catalog(Workbench(project.root).workspace()).get("t")


def test_an_edit_to_an_imported_module_is_a_changed_target(project):
    project.write("tools/words.py", "WORD = 'ok'")
    project.capability("t", "from words import WORD\ndef f(p): return WORD")
    project.suite(passing(1), target="t")
    first = project.run()
    project.write("tools/words.py", "WORD = 'ok then'")
    assert "imports:" in project.refusal(lambda: project.resume(first.run_id))
    assert [change.field for change in project.run().changes] == ["imports", "files.tools/words.py"]


@pytest.mark.parametrize(
    ("statement", "edited"),
    [
        ("import shop.deep.words", "shop/deep/words.py"),
        ("import shop.deep.words", "shop/__init__.py"),
        ("from shop.deep import words", "shop/deep/words.py"),
        ("from shop import search", "shop/deep/words.py"),
        ("from shop.deep.words import *", "shop/base.py"),
        ("def later():\n    import beside", "tools/beside.py"),
        ("import importlib; importlib.import_module('beside')", "tools/beside.py"),
        ("import app.core", "src/app/core.py"),
    ],
)
def test_imports_are_followed_without_running_them(project, statement, edited):
    files = {
        "shop/__init__.py": "raise SystemExit",
        "shop/search.py": "from .deep import words",
        "shop/deep/words.py": "from .. import base, search",
        "shop/base.py": "not Python at all",
        "tools/beside.py": "",
        "src/app/core.py": "",
        "unused.py": "",
    }
    for name, code in files.items():
        project.write(name, code)
    project.capability("t", f"import json\n{statement}\ndef f(p): pass")
    before = endpoint(project).settings()
    project.write("unused.py", "# edited")
    assert endpoint(project).settings() == before
    project.write(edited, files[edited] + "\n# edited")
    after = endpoint(project).settings()
    assert (after["code"] == before["code"], after["imports"] == before["imports"]) == (True, False)


def test_a_file_that_imports_only_libraries_has_no_such_setting(project):
    project.capability("t", "import json, os.path\ndef f(p): pass")
    assert endpoint(project).settings().keys() == {"python", "code"}


def test_a_judge_whose_default_model_changed_scores_again(project, server):
    server.answer = '{"reason": "", "score": 1, "pass": true}'
    project.capability("t", "def f(p): return p")
    project.suite([case("a", judge="Is it an a?")], target="t", engines=["judge"])
    first = project.run()
    project.profile(model="other")
    assert any("model" in change.field for change in project.run(no_baseline=True).changes)
    project.resume(first.run_id)
    assert [request.body["model"] for request in server.requests] == ["m", "other", "other"]


@pytest.mark.parametrize(
    ("command", "source"),
    [
        (["node", "--quiet", "tools/a.mjs"], Place("tools/a.mjs")),
        (["./tools/run"], Place("tools/run")),
        (["cat"], None),
    ],
)
def test_a_commands_source_is_its_script(project, command, source):
    project.write("tools/a.mjs", "")
    project.write("tools/run", "")
    project.capability("t", command=command)
    assert endpoint(project).source() == (source or Place(".punica/capabilities.yaml", 3))
