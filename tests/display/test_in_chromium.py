"""The HTML report in a real browser. Skipped where none is installed."""

import json
import shutil

import pytest

from punica_evals_tui.operations.cases import CaseList
from punica_evals_tui.operations.filters import Filter
from tests.support import scenes
from tests.support.chromium import Chromium
from tests.support.project import case
from tests.support.server import refuse

ODD_ID = "a&b=c #1 é+%20"
LISTED = "[...document.querySelectorAll('.case:not([hidden]) summary b')].map((name) => name.textContent)"
TYPED = "document.querySelector('input').value"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    started = Chromium(program, tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def browser(chromium, project, command):
    """Opens the latest run's report."""

    def opened(width=1200, scheme="light"):
        command("report", "--html", "r.html")
        chromium.look_like(width, 700, scheme)
        chromium.open((project.root / "r.html").as_uri())
        return chromium

    yield opened
    assert chromium.errors == []


@pytest.fixture
def regressed(project, server):
    rows = [
        *(case(f"c{n}", f"Question {n}", contains="ok") for n in range(40)),
        case(ODD_ID, "Straße, the way out", contains="ok") | {"category": "customer service", "tags": ["wrong tone"]},
        case("long", "Tell all", maxWords=5) | {"reviewNotes": [{"note": "Rambles on"}]},
        case("down", contains="ok"),
    ]
    project.suite(rows, samples=1)
    server.answer = "ok"
    project.run()
    answers = {"Tell all": "line\n" * 200, "down": refuse(400)}
    server.answer = lambda request: answers.get(request.question, "ok" if "1" in request.question else "no")
    project.run()


def of_case(case_id):
    cases = "[...document.querySelectorAll('.case')]"
    return f"{cases}.find((each) => each.querySelector('b').textContent === {json.dumps(case_id)})"


def is_open_in_view(case_id):
    top = f"{of_case(case_id)}.getBoundingClientRect().top"
    return f"{of_case(case_id)}.open && {top} >= -1 && {top} < innerHeight - 50"


def type_filter(page, text):
    page.value("document.querySelector('input').select()")
    page.send("Input.insertText", text=text)


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1200, "light")])
def test_a_link_opens_its_case_also_after_a_reload_and_back(regressed, browser, width, scheme):
    page = browser(width, scheme)
    page.open(page.value(f"{of_case(ODD_ID)}.querySelector('a').href"))
    page.wait_for(is_open_in_view(ODD_ID))
    page.reload()
    page.wait_for(is_open_in_view(ODD_ID))
    page.value("document.querySelector('button[value=\"is:passed\"]').click()")
    assert ODD_ID not in page.value(LISTED)
    page.value("history.back()")
    page.wait_for(is_open_in_view(ODD_ID))
    assert page.value(TYPED) == ""
    assert page.value("document.documentElement.scrollWidth <= innerWidth")
    is_white = page.value("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert is_white == (scheme == "light")


def test_the_address_keeps_the_filter_and_one_button_clears_it(regressed, browser):
    page = browser()
    assert page.value("document.title") == "FAIL · s · Evals"
    page.value("[...document.links].find((link) => link.textContent === 'tagged wrong tone').click()")
    page.wait_for(f"{LISTED}.length === 1")
    page.reload()
    assert page.value(TYPED) == 'tag:"wrong tone"'
    assert page.value(LISTED) == [ODD_ID]
    page.value("document.querySelector('button[value=\"\"]').click()")
    assert len(page.value(LISTED)) == 43
    page.value("history.back()")
    page.wait_for(f"{LISTED}.length === 1")
    assert page.value(TYPED) == 'tag:"wrong tone"'


def test_the_page_filters_as_the_panel_does(regressed, browser, project):
    page, cases = browser(), CaseList(project.state())
    for text in [
        *("pass", "number", '"way out"', '"out way"', "STRAßE", "rambles", "missing", "question 3", "400"),
        *("is:failed", "is:error", "is:passed", "is:regressed", 'category:"Customer Service"', "tag:'wrong tone'"),
        *("cause:contains", "cause:HTTP", "id:c1,c2", "by:assert.pass is:passed", "is:failed 2"),
    ]:
        type_filter(page, text)
        assert page.value(LISTED) == cases.ids(Filter.parse(text)), text


def test_long_text_is_cut_only_behind_a_button(regressed, browser):
    page, text = browser(), f"{of_case('long')}.querySelector('.answer.fail .output')"
    page.value(f"{of_case('long')}.querySelector('summary').click()")
    page.wait_for(f"{text}.nextElementSibling.textContent === 'more'")
    assert page.value(f"{text}.scrollHeight > {text}.clientHeight")
    page.value(f"{text}.nextElementSibling.click()")
    assert page.value(f"{text}.scrollHeight === {text}.clientHeight")


def test_variants_are_labelled_in_the_tables_order_and_their_regressed_cases_listed(project, server, browser):
    scenes.with_variants(project, server)
    page = browser()
    labels = page.value(f"[...{of_case('c5')}.querySelectorAll('.marks')].map((marks) => marks.textContent)")
    assert labels == ["strong ✓", "reference ✓", "weak ✗"]
    page.value("[...document.querySelectorAll('button')].find((b) => b.textContent.includes('with weak')).click()")
    assert sorted(page.value(LISTED)) == [f"c{n}" for n in range(2, 10)]
