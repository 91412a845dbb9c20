import pytest

from punica_evals_tui.gateway.endpoint import CallContext, CallError
from punica_evals_tui.llm.router import Models
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.profiles import PATH, Profiles
from punica_evals_tui.workspace.yamlfile import read_yaml


@pytest.fixture
async def connect(project):
    """The endpoint of the project's default profile, without a gateway in front of it."""
    made = []

    def connect(router=Models):
        made.append(router(Profiles(read_yaml(File.under(project.root, PATH))), project.root).named(None))
        return made[-1]

    yield connect
    for endpoint in made:
        await endpoint.close()


@pytest.fixture
def ask():
    """One call, sent again where it was adjusted to the server, as the gateway does."""

    async def ask(model, messages=({"role": "user", "content": "q"},), **settings):
        for _ in range(6):
            try:
                return await model.as_json.attempt({"messages": list(messages), **settings}, CallContext())
            except CallError as error:
                if not error.adjusted:
                    raise
        pytest.fail("the request was adjusted without end")

    return ask
