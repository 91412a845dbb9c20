"""`.punica/llm-profiles.yaml`: where models are."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from punica_evals_tui.datatypes import limits
from punica_evals_tui.datatypes.errors import BadInput, Place, Problem, bad, nearest, suggest
from punica_evals_tui.datatypes.json_values import Json
from punica_evals_tui.workspace.capabilities import Argument
from punica_evals_tui.workspace.connection import Connection, connection
from punica_evals_tui.workspace.environment import Environment
from punica_evals_tui.workspace.urls import HttpUrl
from punica_evals_tui.workspace.validation import (
    Concurrency,
    Name,
    PerMinute,
    Retries,
    Seconds,
    Strict,
    Version,
    invalid,
    repeated,
)
from punica_evals_tui.workspace.yamlfile import Document

PATH = ".punica/llm-profiles.yaml"
# For a profile on OpenAI's own service that names no model.
DEFAULT_MODEL = "gpt-6-luna"


def _variable_name(text: str) -> str:
    # Some keys are made of letters, digits and underscores, but those mix cases and run long.
    looks_like_key = len(text) > 24 and text not in (text.upper(), text.lower())
    if looks_like_key or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        remedy = "Put the key in a variable, and write only that variable's name here, such as MY_KEY."
        raise invalid("must be the name of an environment variable, never a key", remedy)
    return text


class Price(Strict):
    """USD per million tokens."""

    input: float = Field(ge=0, le=1e9)
    output: float = Field(ge=0, le=1e9)
    cached_input: float | None = Field(None, ge=0, le=1e9, description="Input read from the server's cache.")
    cache_write: float | None = Field(None, ge=0, le=1e9, description="Input written to the server's cache.")

    def of(self, input_tokens: float, output_tokens: float, cached: float = 0, cache_written: float = 0) -> float:
        """The last two are parts of the input. Without a price of their own, they cost what input does."""
        usd = input_tokens * self.input + output_tokens * self.output
        if self.cached_input is not None:
            usd += cached * (self.cached_input - self.input)
        if self.cache_write is not None:
            usd += cache_written * (self.cache_write - self.input)
        return round(usd / 1e6, 12)


class Profile(Strict):
    """One model on one server, and the limits on calls to it."""

    id: Name
    provider: Literal["openai", "anthropic", "local"] = "openai"
    api: Literal["chat", "responses"] = Field("chat", description="Which of OpenAI's two APIs to use.")
    model: Name = Field("", description=f"Without it, {DEFAULT_MODEL} at OpenAI, or another server's only model.")
    reasoning: Name | None = Field(None, description="The reasoning effort of calls that set none.")
    base_url: HttpUrl | None = None
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = Field(
        None, description="The name of the variable that holds the key."
    )
    headers: dict[str, Argument] = Field(default_factory=dict, description="${NAME} reads the environment.")
    concurrency: Concurrency | None = None
    timeout_seconds: Seconds = limits.CAPABILITY_SECONDS
    max_retries: Retries = 4
    requests_per_minute: PerMinute | None = None
    stream: bool = Field(False, description="Read each answer as a stream, and time its first token.")
    price: Price | None = None
    extra_body: dict[str, Json] = Field(default_factory=dict, description="Merged into each request.")
    _environment: Environment = PrivateAttr(default_factory=Environment)

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        if not self.model and (self.provider != "openai" or self.base_url):
            raise invalid("has no 'model'", "Add the model's name, as its server knows it.")
        if self.api != "chat" and self.provider != "openai":
            raise invalid(f"has `api: {self.api}`, which needs `provider: openai`", "Remove one of the two.")
        if self.headers and self.provider == "local":
            raise invalid("has `headers`, but a local model has no server", "Remove them.")
        if self.stream and self.provider == "local":
            raise invalid("has `stream`, but a local model has no server", "Remove it.")
        if self.extra_body.get("stream"):
            raise invalid("has `stream` in its extraBody", "Write `stream: true` in the profile itself.")
        return self

    @property
    def environment(self) -> Environment:
        """Where its variables are read."""
        return self._environment

    def within(self, environment: Environment) -> "Profile":
        copy = self.model_copy()
        copy._environment = environment
        return copy

    def connection(self) -> Connection:
        return connection(self.provider, self.base_url, self.api_key_env, self.environment)

    def with_model(self) -> "Profile":
        """With the default model, on OpenAI's own service. Another server is asked for its model before a run."""
        if self.model or not self.connection().is_vendor:
            return self
        # Left to reason, it refuses a temperature, and can use up a small maxTokens before it answers.
        return self.model_copy(update={"model": DEFAULT_MODEL, "reasoning": self.reasoning or "none"})


class ProfilesConfig(Strict):
    """The whole of llm-profiles.yaml."""

    version: Version = 1
    default: Name | None = None
    profiles: list[Profile] = Field(min_length=1)


class Profiles:
    """A workspace's profiles, and which of them a name stands for."""

    def __init__(self, document: Document | None = None, environment: Environment | None = None) -> None:
        environment = environment or Environment()
        self.places: dict[str, Place] = {}
        if document is None:
            self.all = [Profile(id="openai").within(environment)]
            self.default = self.all[0]
            return
        config = document.as_model(ProfilesConfig)
        ids = [profile.id for profile in config.profiles]
        problems = repeated(ids, "profile id", lambda i: document.place(["profiles", i]))
        if config.default and config.default not in ids:
            message = f"the default profile '{config.default}' is not defined"
            problems.append(Problem(message, suggest(config.default, ids), document.place(["default"])))
        if problems:
            raise BadInput(*problems)
        self.all = [profile.within(environment) for profile in config.profiles]
        self.default = self.all[ids.index(config.default or ids[0])]
        self.places = {name: document.place(["profiles", index]) for index, name in enumerate(ids)}

    def resolve(self, name: str | None) -> Profile:
        """A profile by id, else by its model, else that model on the default profile."""
        if not name:
            return self.default.with_model()
        candidates = [profile.with_model() for profile in (self.default, *self.all)]
        matches = [profile for profile in candidates if profile.id == name]
        matches += [profile for profile in candidates if profile.model == name]
        if matches:
            return matches[0]
        self._refuse_a_slip(name)
        chosen = self.default
        if chosen.provider != "openai" and name.startswith("gpt-"):
            # A profile that leaves its model open is the place for OpenAI's models.
            chosen = next((profile for profile in self.all if not profile.model), chosen)
        # A profile's price and effort are for its own model, and a wrong cost is worse than none.
        return chosen.model_copy(update={"model": name, "price": None, "reasoning": None})

    def _refuse_a_slip(self, name: str) -> None:
        """A misspelt id would send the cases to the default profile's server."""
        # Where the default profile is named after its model, a name close to that is the same server's next model.
        ids = [profile.id for profile in self.all if profile is not self.default or profile.id != profile.model]
        if meant := nearest(name, ids, cutoff=0.8):
            remedy = f"Did you mean '{meant}'? If '{name}' is a model, add a profile with `model: {name}`."
            raise bad(f"'{name}' is nearly the id of a profile", remedy, self.places.get(meant))
