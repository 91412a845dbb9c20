"""What a workspace can call, and the formats of its files."""

from punica_evals_tui.datatypes.errors import BadInput
from punica_evals_tui.hub.targets.resolving import Callables
from punica_evals_tui.operations import Workbench


def list_capabilities(bench: Workbench) -> list[dict[str, str]]:
    workspace = bench.workspace()
    if workspace.problems:
        raise BadInput(*workspace.problems)
    catalog = Callables.of(workspace).catalog
    return [
        {
            "id": endpoint.id,
            "kind": endpoint.kind,
            "source": str(endpoint.place or endpoint.settings().get("package", "built in")),
            "approval": "step" if endpoint.policy.needs_approval else "none",
        }
        for endpoint in map(catalog.get, catalog.ids)
    ]


def require_local_model(bench: Workbench) -> None:
    """Raises BadInput where the default profile is a local model and its extra is not installed."""
    workspace = bench.workspace()
    if workspace.profiles.default.provider == "local":
        Callables.of(workspace).models.named(None).verify()


def schema_text(name: str) -> str:
    from punica_evals_tui.workspace import schemas

    return schemas.schema_text(name)
