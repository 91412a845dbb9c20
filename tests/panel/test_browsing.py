import base64
import re
import shutil
from collections import Counter

import pytest

from punica_evals_tui import run_async
from punica_evals_tui.panel.keys import Group, bindings_of
from punica_evals_tui.panel.places.cases import Cases
from punica_evals_tui.panel.places.home import Home
from punica_evals_tui.panel.places.reader import Reader
from tests.support import scenes
from tests.support.panel import panel_on
from tests.support.project import HOSTILE, case, passing
from tests.support.server import refuse

STEPS = "".join(f"{n}. step {n}\n" for n in range(1, 61))
LONG = f"# Steps\n\n**First** this.\n\n{STEPS}\nThe needle. Another needle."
PLACES = (Home, Cases, Reader)
# The keys of the fix loop, of tagging a kind of failure, and of triage.
EVERYDAY_KEYS = {*"rBXyfgpbF#ancu]jk/", "enter", "escape"}


async def test_a_key_has_one_meaning_in_all_places_and_twenty_do_the_everyday_work(project):
    project.suite(passing(1))
    async with panel_on(project) as panel:
        owners = [*PLACES, *map(type, panel.app.key_owners)]
    bindings = {binding for owner in owners for binding in bindings_of(owner)}
    meanings = Counter(name for binding in bindings for name in binding.keys)
    assert [name for name, times in meanings.items() if times > 1] == []
    assert EVERYDAY_KEYS - meanings.keys() <= {"X"}  # it belongs to blame's dialog
    assert len(EVERYDAY_KEYS) <= 20
    assert all(len(place.FOOTER.split()) <= 8 for place in PLACES)


async def test_help_lists_only_what_applies_and_the_footer_keeps_its_places(project):
    project.suite([case("a", contains="ok") | {"recorded": ["ok"]}], target={"kind": "recorded"})
    async with panel_on(project, (140, 70)) as panel:
        footer = panel.footer
        await panel.run()
        await panel.press("j")
        assert panel.footer == footer
        applying = [action.binding for action in panel.app.actions()]
        await panel.press("?")
        assert [b.title for b in applying if b.keys and b.title not in panel.text] == []
        assert not re.search("Edit the prompt|Resume|Stop the run|Undo", panel.text)
        await panel.press("escape", "ctrl+p")
        offered = {entry.title for entry in panel.app.screen.found if entry.kind == "action"}
        assert offered == {binding.title for binding in applying if binding.group is not Group.MOVE}
        await panel.press(*"dark or light", "enter")
        await panel.click("Awaiting  m")
        await panel.shows("Nothing awaits a person")
    async with panel_on(project) as panel:
        assert panel.app.theme == "punica-light"


async def test_lists_move_count_filter_and_shorten_names_in_the_middle(project, server):
    project.profile(concurrency=1)
    long_name = "billing-" * 10 + "refunds-eu"
    wrong = case(long_name, "no", contains="yes") | {"category": "customer service"}
    project.suite([*passing(40), wrong, case("open"), case("x", "boom")], samples=2)
    flaky = iter(["ok", "no"])

    def answer(request):
        if request.question == "boom":
            return refuse(400)
        return next(flaky) if request.question == "ok 7" else request.question

    server.answer = answer
    await run_async(root=project.root)
    async with panel_on(project, (80, 24)) as panel:
        await panel.click("▾")
        assert panel.listed == ["s"]
        await panel.click("▸")
        await panel.press("enter")
        assert re.search(r'✗✗ billing-bill…ng-refunds-eu +contains: missing "yes"', panel.text)
        for keys, place in [(["G"], 43), (["ctrl+u"], 39), (["home", "pagedown"], 5), (["end", "k"], 42)]:
            await panel.press(*keys)
            assert f" {place} of 43" in panel.text
        for query, found in [
            ("is:failed", [long_name, "x", "c7"]),
            ("is:awaiting", ["open"]),
            ("is:passed OK 39", ["c39"]),
            ('category:"customer service"', [long_name]),
            ("missing is:fl", ["c7"]),
        ]:
            await panel.press("/", "ctrl+u", *query, "enter")
            assert panel.listed == found, query
        await panel.press("/", "ctrl+u", *"is:faled", "enter")
        await panel.shows("there is no filter 'is:faled'. Did you mean 'is:failed'?")

        await panel.press("escape", "escape", "tab", "enter")
        await panel.shows("/ by:assert.pass")
        assert panel.listed[:2] == [long_name, "c7"]
        await panel.choose("c33")
        await panel.shows("Question  ok 33", "came 2 of 2 times")
        await panel.press("/", *"is:flaky", "enter")
        assert panel.listed == ["s", "c7"]


async def test_the_metric_that_fails_is_not_buried_by_forty_others(project):
    project.engine("many", "{'scores': {f'many.f{n:02}': int(n != 37) for n in range(40)}}")
    project.suite(passing(1), engines=["many"], thresholds={"many.*": 1})
    await run_async(root=project.root)
    async with panel_on(project, (80, 24)) as panel:
        assert re.search(r"Metric.*\n +many.f37 +0.00 .*✗", panel.text)
        await panel.click("many.f37   ", times=2)
        await panel.shows("by:many.f37")


async def test_the_reader_renders_pages_searches_copies_and_decides(project, server):
    project.prompt("Be brief. " * 60 + "A haystack.")
    project.suite([case("a", "long"), case("b", '{"n":[1]}'), case("c")], samples=3)
    server.answer = lambda request: LONG if request.question == "long" else request.question
    await run_async(root=project.root)
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("j", "z")
        await panel.shows("Steps", "First this.", "came 3 of 3 times")
        assert "# Steps" not in panel.text
        await panel.choose("raw")
        await panel.shows("# Steps", "**First**")
        await panel.press("space")
        assert "First" not in panel.text and "25. step 25" in panel.text
        await panel.press("/", *"haystack", "enter")
        await panel.shows("A haystack.", "match 1 of 1")
        await panel.press("home", "/", *"NEEDLE", "enter", "enter")
        await panel.shows("The needle.", "match 2 of 2")
        await panel.choose("copy")
        assert panel.app.clipboard == LONG

        await panel.choose("raw")
        await panel.press("n", "c", *"too long", "enter")
        assert re.search(r'{ +\n +"n": \[ +\n +1', panel.text)
        await panel.press("escape", "[", "G")
        assert "✗ failed" in panel.text.splitlines()[2]
        assert "note: too long" in panel.text.splitlines()[3]
        await panel.press("]", "]", "]")
        assert panel.message == "This is the last one."
        await panel.press("escape")
        assert panel.selected == "c"


async def test_the_largest_kind_of_failure_is_read_at_its_faulty_call_and_tagged_in_six_keys(project):
    def line(name, order):
        steps = [("find", {"page": n}, "found " * 80) for n in range(8)]
        history = scenes.conversation(*steps, ("refund", {"id": order}, "done " * 80 + "END"))
        expected = [{"name": "refund", "arguments": {"id": "A1"}}]
        return case(name, "Refund order A1", toolCalls=expected) | {"recorded": [{"history": history}]}

    cases = [line("right", "A1"), line("one", "B2"), line("two", "C3")]
    scenes.recorded(project, cases, [{"id": "tools", "options": {"toolMatch": "includes"}}], {"messages": "history"})
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("F")
        await panel.shows("2 failed cases", "refund.id")
        await panel.press("enter", "enter")
        await panel.shows("9 → refund", "◀", "END")
        await panel.press("#", "tab", *"wrong order", "enter")
        await panel.press("t", "t")
        assert "2 → find" in panel.text.splitlines()[3]
    assert project.dataset.read_text().count('"tags": ["wrong order"]') == 2


async def test_a_cell_of_a_checks_table_is_the_list_with_a_filter(project):
    scenes.classifier(project)
    async with panel_on(project, (80, 24)) as panel:
        await panel.press("F", "tab", "enter")
        await panel.shows('cell:"label shipping → refund"')
        assert panel.listed == ["m4", "m7", "m10"]
        await panel.press("F", "tab", "right", "enter")
        assert panel.listed == ["m1"]


async def test_variants_lead_with_the_recommendation_and_have_a_column_each(project, server):
    result = scenes.with_variants(project, server)
    async with panel_on(project, (80, 24)) as panel:
        await panel.shows(result.recommendation[:40])
        await panel.choose("variants differ")
        assert sorted(panel.listed) == sorted(f"c{n}" for n in range(2, 11))
        assert re.search(r"reference +weak +strong", panel.text)
        await panel.press("/", *"c10", "enter")
        assert re.search(r"✗ +✗ +✓ +c10", panel.text)
        await panel.press("]", "]")
        await panel.shows("▶ ✓ strong says yes")


async def test_a_run_record_that_is_damaged_or_pruned_leaves_the_panel_working(project):
    project.suite(passing(2))
    first, second = [(await run_async(root=project.root)).suites[0].run_id for _ in range(2)]
    runs = project.root / ".punica/runs"
    for path in (runs / first).glob("*"):
        path.write_text("damaged")
    async with panel_on(project) as panel:
        await panel.press("h")
        await panel.shows(first, "damaged")
        await panel.press("enter", "enter")
        shutil.rmtree(runs / second)
        await panel.shows("Nothing is left in this list")
        await panel.press(*"zgFtybh", *["escape"] * 4)
        await panel.shows("Not run yet")


async def test_an_answer_of_megabytes_is_cut_on_screen_and_an_image_is_only_named(project):
    image = "data:image/png;base64," + base64.b64encode(bytes(750_000)).decode()
    question = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]}]
    project.capability("t", "def f(p): return '**a** b ' * 400_000")
    project.suite([case("long", question)], target="t")
    await run_async(root=project.root)
    async with panel_on(project, (80, 24)) as panel:
        await panel.shows("1 of 2")
        await panel.press("j")
        assert "image_url" not in panel.text
        assert "image/png" in panel.text and "AAAA" not in panel.text
        await panel.press("z", "G")
        await panel.shows("2,700,000 more characters")
        await panel.choose("copy")
        assert len(panel.app.clipboard) == 3_200_000


@pytest.mark.parametrize("size", [(80, 24), (140, 40)], ids=str)
async def test_a_place_is_complete_in_its_first_frame_and_a_burst_is_taken_in_order(project, size, monkeypatch):
    project.suite([*passing(2), case("open")])
    await run_async(root=project.root)
    async with panel_on(project, size) as panel:
        await panel.idle()
        frames, display = [], panel.app._display

        def record(screen, update):
            if update is not None and screen is panel.app.screen:
                frames.append(panel.text)
            display(screen, update)

        monkeypatch.setattr(panel.app, "_display", record)
        for key in ["enter", "enter"]:
            frames.clear()
            await panel.press(key)
            await panel.idle()
            assert set(frames) == {panel.text}, key
        await panel.press("?", "enter", "c", "escape", "ctrl+p", "escape", *["escape"] * 5, "m", "enter", "enter")
        assert tuple(map(type, panel.app.screen_stack)) == PLACES


async def test_hostile_text_shows_as_text_everywhere(project, server):
    markup = "[/bold][@click=app.quit]x[/]\x1b[2J"
    said = {"scores": {markup: 1}, "pass": False, "reason": HOSTILE, "cause": markup, "detail": [HOSTILE]}
    project.engine("e", f"{said!r} if p['expect'] else None")
    cases = [case(markup, HOSTILE), case("[/x]", "q", contains="see"), case("err", "fail") | {"category": markup}]
    project.suites(project.entry("s", cases, engines=["assert", "e"]) | {"id": "[/s]\x1b[2J"})
    server.answer = lambda request: refuse(400, HOSTILE) if request.question == "fail" else HOSTILE
    await run_async(root=project.root, label=markup)
    project.prompt(markup)
    server.answer = f"**{markup}** [a](https://example.com) ![b](c.png)"
    await run_async(root=project.root)
    tours = ["tab j", "j z ] ]", "F enter n D", "h j l escape k v", "a c [ / b ] enter # [ / c ] enter m", "+", ": e"]
    async with panel_on(project, (120, 30)) as panel:
        seen = ""
        for tour in tours:
            for key in tour.split():
                await panel.press(key)
                seen += panel.text
                rows = panel.app.screen._compositor.render_strips()
                styles = [part.style for row in rows for part in row if part.style]
                assert not any(style.link or "@click" in style.meta for style in styles)
            await panel.press(*["escape"] * 5)
    assert "[/bold][@click=app.quit]x[/]\\x1b[2J" in seen
    assert "[a](https://example.com) ![b](c.png)" in seen
    assert "#[/c]" in seen
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ud83d]", seen)
