"""What the workspace's own capabilities share, whatever their kind."""

import copy
import shutil
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Self

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.datatypes.messages import Attachment
from punica_evals_tui.gateway.endpoint import JsonEndpoint, Policy
from punica_evals_tui.gateway.footprint import Footprint, file_hash, files_matching
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.environment import Environment


class DeclaredEndpoint(JsonEndpoint):
    """A function, a command, a service or an MCP server that the workspace declares."""

    def __init__(self, config: CapabilityConfig, place: Place, root: Path, environment: Environment) -> None:
        policy = Policy(
            concurrency=config.concurrency,
            timeout=config.timeout_seconds,
            max_retries=config.max_retries if config.http or config.mcp else 0,
            per_minute=config.requests_per_minute,
            needs_approval=config.approval == "step",
            retries_only_untouched="max_retries" not in config.model_fields_set,
        )
        super().__init__(config.id, policy, place)
        self.root, self.environment = root, environment
        self.params: JsonObject = {}
        self._depends_on = config.depends_on
        self._needs = config.needs
        self._runs_code = bool(config.python or config.command or (config.mcp and config.mcp.command))

    def as_target(self, params: JsonObject) -> Self:
        target = copy.copy(self)
        target.params = params
        return target

    def settings(self) -> JsonObject:
        names = sorted({name for pattern in self._depends_on for name in files_matching(self.root, pattern)})
        return {"dependsOn": {name: file_hash(self.root, name) for name in names}} if self._depends_on else {}

    def footprint(self) -> Footprint:
        return Footprint(reached_outside=True)

    def verify(self) -> None:
        if self._runs_code:
            self.environment.require_fit_for_code(f"'{self.id}'", self.place)
        for program in self._needs:
            if not shutil.which(program):
                raise bad(f"'{self.id}' needs '{program}', which is not found", "Install it.", self.place)
        for pattern in self._depends_on:
            if not any(files_matching(self.root, pattern)):
                remedy = "Correct it: it starts at the root, as in prompts/*.md."
                raise bad(f"'{pattern}' in dependsOn matches no file", remedy, self.place)

    def with_paths(self, value: Json) -> Json:
        """A copy, with each image or PDF as its absolute path."""
        return with_files_as(value, lambda file: str(self.root / file.name))


def with_files_as(value: Json, text_for: Callable[[Attachment], str]) -> Json:
    """A copy, with that text in the place of each image or PDF."""
    if isinstance(value, list):
        return [with_files_as(item, text_for) for item in value]
    if not isinstance(value, dict):
        return value
    if file := Attachment.from_json(value):
        return text_for(file)
    return {key: with_files_as(item, text_for) for key, item in value.items()}


def data_url(file: Attachment, root: Path) -> str:
    """Raises BadInput where the file has changed."""
    return f"data:{file.media_type};base64,{b64encode(file.read(root)).decode()}"
