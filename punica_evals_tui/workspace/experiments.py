"""`.punica/experiments.yaml`: where runs are mirrored."""

from pathlib import Path

from pydantic import Field

from punica_evals_tui.datatypes.model import new_list
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.validation import Lenient
from punica_evals_tui.workspace.yamlfile import read_yaml

PATH = ".punica/experiments.yaml"


class BackendSettings(Lenient):
    """The part of a backend's `config` that we read."""

    tracking_uri: str | None = None


class Backend(Lenient):
    """A service that tracks experiments."""

    id: str = ""
    provider: str = ""
    config: BackendSettings | None = None


class Experiments(Lenient):
    """The whole of experiments.yaml."""

    default_backend_id: str | None = None
    backends: list[Backend] = Field(default_factory=new_list)


def tracking_uri(root: Path, provider: str) -> str | None:
    """The address of the default backend, else of the first, among that provider's."""
    file = File.under(root, PATH)
    if not file.exists():
        return None
    experiments = read_yaml(file).as_model(Experiments)
    backends = sorted(experiments.backends, key=lambda backend: backend.id != experiments.default_backend_id)
    return next((b.config.tracking_uri for b in backends if b.provider == provider and b.config), None)
