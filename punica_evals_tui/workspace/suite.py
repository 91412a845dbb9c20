"""A suite, whichever format it was written in."""

from dataclasses import dataclass, field

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.dataset import Dataset
from punica_evals_tui.workspace.evals_yaml import SuiteConfig
from punica_evals_tui.workspace.instruction_classes import InstructionClass
from punica_evals_tui.workspace.validation import Locator

BUILTIN = "builtin"


@dataclass(frozen=True)
class Suite:
    """A suite's settings together with its cases."""

    config: SuiteConfig
    # What `run` takes: the id, a JSON suite's path, or "builtin".
    source: str
    dataset: Dataset
    # Where a key of `config` was written.
    locate: Locator
    name: str = ""
    # A JSON suite brings these along instead of naming them.
    instruction: InstructionClass | None = None
    capabilities: dict[str, CapabilityConfig] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.config.id

    @property
    def place(self) -> Place:
        return self.locate([])
