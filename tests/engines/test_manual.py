"""The page on cases and checks does what it says."""

import json
import re

from tests.support.docs import follow, page
from tests.support.project import case


def test_the_python_checks_run(bare, server):
    server.answer = "We are closed on Sunday. You have 30 days."
    bare.write("prompts/support.md", "You answer for a bicycle shop.")
    bare.profile()
    follow("checks.md", bare)
    assert len(server.requests) == 4


def test_each_expectation_in_the_table_is_read_by_the_check_beside_it(project):
    rows = re.findall(r"`(\{.*\})` \| \[?`(\w+)`", page("checks.md", "Pick a check"))
    assert len(rows) == 10
    for expect, engine in rows:
        project.suite([case("a", **json.loads(expect))], engines=[engine])
        assert not [warning for warning in project.check().warnings if "reads" in warning]
