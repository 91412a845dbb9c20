"""Everything under `.punica/`, read once. Reading runs no code and calls no model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, collecting, suggest
from punica_evals_tui.datatypes.jsontext import digest
from punica_evals_tui.workspace import capabilities, environment, evals_yaml, instruction_classes, profiles, targets
from punica_evals_tui.workspace.capabilities import CapabilityConfig
from punica_evals_tui.workspace.dataset import Dataset, read_dataset
from punica_evals_tui.workspace.disk import File
from punica_evals_tui.workspace.evals_yaml import EvalsConfig
from punica_evals_tui.workspace.profiles import Profiles
from punica_evals_tui.workspace.prompt_files import dataset_with_files, may_name_files, named_files, prompt_file
from punica_evals_tui.workspace.suite import BUILTIN, Suite
from punica_evals_tui.workspace.validation import KeyPath
from punica_evals_tui.workspace.yamlfile import Document, read_yaml


def find_root(start: Path) -> Path:
    """The nearest folder, upward, that holds `.punica/`; else `start` itself."""
    return next((folder for folder in (start, *start.parents) if (folder / ".punica").is_dir()), start)


def runs_folder(root: Path) -> Path:
    if (root / ".punica").is_dir():
        return root / ".punica" / "runs"
    from platformdirs import user_cache_path

    return user_cache_path("punica-evals") / digest(str(root)) / "runs"


class Workspace:
    """The suites, classes, profiles and capabilities. A broken file goes to `problems`, and the rest are read."""

    def __init__(self, root: Path, datasets: dict[Path, Dataset] | None = None) -> None:
        self.root = root
        self.exists = (root / ".punica").is_dir()
        self.problems: list[Problem] = []
        self.config = EvalsConfig()
        self.environment = environment.Environment(root)
        self.profiles = Profiles(None, self.environment)
        self.capabilities: list[tuple[CapabilityConfig, Place]] = []
        self._datasets = {} if datasets is None else datasets
        self._document = Document(evals_yaml.PATH, None, None)

        with collecting(self.problems):
            if (file := self.file(evals_yaml.PATH)).exists():
                self._document = read_yaml(file)
                self.config = evals_yaml.parse_evals(self._document)
        self.suites_unreadable = bool(self.problems)
        with collecting(self.problems):
            if (file := self.file(profiles.PATH)).exists():
                self.profiles = Profiles(read_yaml(file), self.environment)
        with collecting(self.problems):
            if (file := self.file(capabilities.PATH)).exists():
                self.capabilities = capabilities.parse_capabilities(read_yaml(file))
        for index, suite in enumerate(self.config.suites):
            with collecting(self.problems):
                locate = partial(self.place_in_suite, index)
                targets.declare_short_capabilities(self.capabilities, suite.id, suite.target, suite.variants, locate)
        self.classes = instruction_classes.read_classes(root, self.problems)

    def read_again(self) -> "Workspace":
        """The files as they are now. A dataset whose bytes are the same is not parsed again."""
        return Workspace(self.root, dict(self._datasets))

    def require_sound(self) -> None:
        """Raises BadInput if any of the files can't be read."""
        if self.problems:
            raise BadInput(*self.problems)

    def require_suites(self) -> None:
        """Raises BadInput if evals.yaml can't be read. The other files may be broken."""
        if self.suites_unreadable:
            raise BadInput(*self.problems)

    def file(self, path: str | Path) -> File:
        return File.under(self.root, path)

    @property
    def baseline_file(self) -> File | None:
        return self.file(self.config.baseline) if self.exists else None

    @property
    def suite_ids(self) -> list[str]:
        return [suite.id for suite in self.config.suites]

    def files(self) -> list[File]:
        """Those that configure a run, whether they exist yet or not, and those that the datasets read so far name."""
        paths = [
            evals_yaml.PATH,
            profiles.PATH,
            capabilities.PATH,
            environment.PATH,
            *(s.dataset for s in self.config.suites),
        ]
        return [*map(self.file, paths), *instruction_classes.class_files(self.root), *self._prompt_files()]

    def _prompt_files(self) -> Iterator[File]:
        for written in self.classes.values():
            for path in written.instruction.prompt_paths:
                with suppress(BadInput):  # a run reports it
                    yield prompt_file(self.root, path)
        for suite in self.config.suites:
            yield from targets.files_of_targets(self.root, suite.target, suite.variants)
        for dataset in list(self._datasets.values()):
            for case in dataset.cases.values() if may_name_files(dataset) else ():
                yield from named_files(case.input, self.root)

    def dataset(self, file: File) -> Dataset:
        key = file.path.resolve()
        self._datasets[key] = dataset = read_dataset(file, self._datasets.get(key))
        return dataset_with_files(dataset, self.root)

    def dataset_file(self, suite_id: str) -> File | None:
        """None for a suite that evals.yaml doesn't list."""
        return next((self.file(suite.dataset) for suite in self.config.suites if suite.id == suite_id), None)

    def suite(self, source: str, judge: str | None = None) -> Suite:
        """By id, by a JSON suite's path from the root, or "builtin"."""
        if source in self.suite_ids:
            return self._listed_suite(self.suite_ids.index(source))
        if source == BUILTIN or source.lower().endswith((".json", ".jsonc")):
            from punica_evals_tui.workspace.json_suite import BUILTIN_FILE, read_json_suite

            return read_json_suite(BUILTIN_FILE if source == BUILTIN else self.file(source), judge)
        if source.lower().endswith((".jsonl", ".csv", ".tsv")):
            raise bad(f"'{source}' is data, not a suite", "Make a suite of it with `punica-evals import`.")
        raise bad(f"there is no suite '{source}'", suggest(source, [*self.suite_ids, BUILTIN]))

    def suites(self, sources: Sequence[str], problems: list[Problem], judge: str | None = None) -> list[Suite]:
        """Those that can be read; what is wrong with the others is added to `problems`."""
        found = []
        for source in () if self.suites_unreadable else dict.fromkeys(sources):
            with collecting(problems):
                found.append(self.suite(source, judge))
        return found

    def place_in_suite(self, index: int, path: KeyPath) -> Place:
        return self._document.place(["suites", index, *path])

    def _listed_suite(self, index: int) -> Suite:
        config, locate = self.config.suites[index], partial(self.place_in_suite, index)
        file = self.file(config.dataset)
        if "\0" in config.dataset or not file.exists():
            raise file.missing("dataset", locate(["dataset"]))
        return Suite(config, config.id, self.dataset(file), locate)
