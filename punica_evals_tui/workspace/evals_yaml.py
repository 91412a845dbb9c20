"""`.punica/evals.yaml`: the suites."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.datatypes.jsontext import is_number
from punica_evals_tui.datatypes.rules import Figure, Rules, Threshold
from punica_evals_tui.workspace.dataset import category_name
from punica_evals_tui.workspace.targets import TargetConfig, VariantConfig
from punica_evals_tui.workspace.validation import Name, Strict, invalid, known_version, repeated
from punica_evals_tui.workspace.yamlfile import Document

PATH = ".punica/evals.yaml"
BaselineUpdate = Literal["unlessWorse", "always", "onPass", "manual"]


class EngineConfig(Strict):
    """One entry of a suite's `engines`."""

    written_id: Name | None = Field(None, alias="id")
    python: Name | None = Field(None, description="FILE:FUNCTION, a check of your own. It stands in place of `id`.")
    interpreter: Name | None = Field(None, description="The Python that runs that function.")
    options: dict[str, Json] = Field(default_factory=dict, description="Sent to the engine verbatim.")
    alias: Name | None = Field(None, alias="as", description="The name that its metrics and verdicts carry.")

    @model_validator(mode="after")
    def _names_one_engine(self) -> Self:
        if self.python is None:
            if self.written_id is None:
                raise invalid("names no engine", "Add `id`, or `python: FILE:FUNCTION`.")
            if self.interpreter:
                raise invalid("has an `interpreter` and no `python`", "Remove `interpreter`.")
        elif self.written_id:
            raise invalid("has both `id` and `python`", "To give the check another name, use `as`.")
        elif self.options:
            raise invalid("has `options`, which a Python check doesn't get", "Put them in each case's `expect`.")
        elif ":" not in self.python or not self.id.isidentifier():
            raise invalid(f"names no function in '{self.python}'", "Write it like checks.py:polite.")
        return self

    @property
    def id(self) -> str:
        """A Python check is named after its function."""
        return self.written_id or re.split("[:.]", self.python or "")[-1]

    @property
    def name(self) -> str:
        return self.alias or self.id


def _category(value: object) -> object:
    return category_name(value) if is_number(value) or (isinstance(value, str) and value.strip()) else value


class ThresholdConfig(Strict):
    """One rule on a metric."""

    min: float | None = None
    max: float | None = None
    no_regression: bool = Field(False, description="Fail when the metric is worse than in the baseline.")
    category: Annotated[Name, BeforeValidator(_category, json_schema_input_type=str | float)] | None = Field(
        None, description="Only over the cases of this category."
    )
    figure: Figure = Field("mean", description="passAll and passAny are at k = samples.")

    _is_bare: bool = PrivateAttr(False)

    @property
    def is_bare(self) -> bool:
        return self._is_bare

    @model_validator(mode="wrap")
    @classmethod
    def _number_is_a_minimum(cls, value: object, read: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(value, bool | str | list):
            raise invalid("must be a number, or a mapping", "Write 0.9, without quotes, or {min: 0.9}.")
        if isinstance(value, dict | ThresholdConfig):
            return read(value)
        threshold = read({"min": value})
        threshold._is_bare = True
        return threshold

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.min is None and self.max is None and not self.no_regression:
            raise invalid("sets no threshold", "Give a number, or min, max or noRegression.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid("has a min above its max", "Swap them.")
        if self.no_regression and self.figure != "mean":
            raise invalid("has noRegression on a figure other than the mean", "Give noRegression its own entry.")
        return self


def _engine_by_name(value: object) -> object:
    return {"id": value} if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


Engine = Annotated[EngineConfig, BeforeValidator(_engine_by_name, json_schema_input_type=str | EngineConfig)]
Bounds = Annotated[
    list[ThresholdConfig],
    Field(min_length=1),
    BeforeValidator(
        _as_list,
        json_schema_input_type=float | ThresholdConfig | list[float | ThresholdConfig],
    ),
]


def _all_of(bounds: list[Threshold]) -> Threshold:
    return Threshold(
        min=max((bound.min for bound in bounds if bound.min is not None), default=None),
        max=min((bound.max for bound in bounds if bound.max is not None), default=None),
        no_regression=any(bound.no_regression for bound in bounds),
    )


class SuiteConfig(Strict):
    """One entry of `suites`."""

    id: Name
    target: TargetConfig
    written_dataset: Name | None = Field(
        None, alias="dataset", description="A jsonl file, from the workspace's root. Default: .punica/evals/ID.jsonl."
    )
    samples: int = Field(1, ge=1, le=limits.SAMPLES, description="Calls per case.")
    engines: list[Engine] = Field(default_factory=list, description="The checks, such as assert or judge.")
    thresholds: dict[str, Bounds] = Field(default_factory=dict, description="By metric. A number is a min.")
    on_failure: Literal["stop", "continue"] = Field("continue", description="stop: later suites wait for a pass.")
    max_rejected: int = Field(0, ge=0, description="Distinct answers that a person may have rejected.")
    max_engine_errors: int = Field(0, ge=0, description="Errors of checks that the gate tolerates.")
    max_awaiting: int | None = Field(None, ge=0, description="Distinct answers that may await a person.")
    max_p95_latency_ms: float | None = Field(None, gt=0, description="The target's latency.")
    max_p95_first_token_ms: float | None = Field(None, gt=0, description="For a target that streams.")
    max_cost_usd: float | None = Field(None, ge=0, description="The target's cost for the run.")
    spot_checks: int = Field(0, ge=0, le=limits.SPOT_CHECKS, description="Judged samples that a person checks.")
    variants: list[VariantConfig] = Field(default_factory=list, description="Other models, settings or targets.")
    user_model: Name | None = Field(None, description="The model that plays a simulated user.")

    @property
    def dataset(self) -> str:
        return self.written_dataset or f".punica/evals/{self.id}.jsonl"

    @property
    def bare_thresholds(self) -> set[str]:
        """The metrics with a threshold that is written as a number alone."""
        return {name for name, bounds in self.thresholds.items() if any(bound.is_bare for bound in bounds)}

    def rules(self) -> Rules:
        on_mean, further = {}, {}
        for name, written in self.thresholds.items():
            bounds = [Threshold(**dict(bound)) for bound in written]
            if plain := [bound for bound in bounds if bound.on_suite_mean]:
                on_mean[name] = _all_of(plain)
            if others := [bound for bound in bounds if not bound.on_suite_mean]:
                further[name] = others
        shared = Rules.model_fields.keys() & type(self).model_fields.keys() - {"thresholds"}
        return Rules(thresholds=on_mean, further=further, **{name: getattr(self, name) for name in shared})


class EvalsConfig(Strict):
    """The whole of evals.yaml."""

    version: Annotated[int, AfterValidator(known_version(2))] = Field(2, description="1, 2 and none mean the same.")
    suites: list[SuiteConfig] = Field(default_factory=list)
    baseline: Name = Field(".punica/evals/baseline.json", description="Its path, from the workspace's root.")
    baseline_update: BaselineUpdate = Field("unlessWorse", description="Which whole runs replace the baseline.")


def _place_in(document: Document, suite: int, key: str, position: int) -> Place:
    return document.place(["suites", suite, key, position])


def parse_evals(document: Document) -> EvalsConfig:
    config = document.as_model(EvalsConfig)
    problems = repeated([s.id for s in config.suites], "suite id", lambda i: document.place(["suites", i]))
    for index, suite in enumerate(config.suites):
        engines, variants = (partial(_place_in, document, index, key) for key in ("engines", "variants"))
        for twice in repeated([engine.name for engine in suite.engines], "engine", engines):
            problems.append(replace(twice, remedy="To use an engine twice, give one of them a name with `as:`."))
        problems += repeated([variant.id for variant in suite.variants], "variant id", variants)
        problems += [
            Problem(f"a variant can't be called '{variant.id}'", "Give it another id.", variants(position))
            for position, variant in enumerate(suite.variants)
            if variant.id in ("all", "reference")
        ]
    if problems:
        raise BadInput(*problems)
    return config
