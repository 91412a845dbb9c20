"""promptfoo's providers as profiles, services and code."""

import re
import shlex
from dataclasses import dataclass, replace

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.importing.content import slug, unused_name
from punica_evals_tui.importing.promptfoo.config import FILE, JAVASCRIPT, Node, Project
from punica_evals_tui.importing.promptfoo.services import read_http
from punica_evals_tui.importing.promptfoo.variables import Variables, variable_name
from punica_evals_tui.workspace.connection import host_of
from punica_evals_tui.workspace.workspace import Workspace


@dataclass(frozen=True)
class _Vendor:
    """Where a vendor speaks OpenAI's API. None is OpenAI's or Anthropic's own address, or the user's."""

    url: str | None
    key: str | None
    # promptfoo then sends temperature 0 and 1,024 tokens, unless the config says otherwise.
    has_defaults: bool = True


_VENDORS = {
    "openai": _Vendor(None, "OPENAI_API_KEY"),
    "anthropic": _Vendor(None, "ANTHROPIC_API_KEY"),
    "azure": _Vendor(None, "AZURE_API_KEY"),
    "azureopenai": _Vendor(None, "AZURE_API_KEY"),
    "google": _Vendor("https://generativelanguage.googleapis.com/v1beta/openai/", "GOOGLE_API_KEY", False),
    "ollama": _Vendor("http://localhost:11434/v1", None, False),
    "litellm": _Vendor("http://localhost:4000", "LITELLM_API_KEY"),
    "groq": _Vendor("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "openrouter": _Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": _Vendor("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "mistral": _Vendor("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "togetherai": _Vendor("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": _Vendor("https://api.x.ai/v1", "XAI_API_KEY"),
    "cerebras": _Vendor("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "perplexity": _Vendor("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "nvidia": _Vendor("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "alibaba": _Vendor("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    "huggingface": _Vendor("https://router.huggingface.co/v1", "HF_TOKEN"),
    "fireworks": _Vendor("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
}
_MODEL_ID = re.compile(r"([a-z]+)(?::(chat|messages|responses|completion|embeddings?)(?=:|$))?(?::(.+))?")
_OTHER_PRODUCTS = re.compile(r"(assistant|agents?|image|video|realtime|live|moderation|transcription|chatkit):|.*-sdk$")
_REASONING_MODEL = re.compile(r"(?:.*/)?(?:o[1-9]|gpt-[5-9])")
_CONNECTION_KEYS = {"apiKey", "apiKeyEnvar", "apiBaseUrl", "apiHost", "apiVersion", "headers", "model", "maxRetries"}
_UNUSED_KEYS = {
    *("showThinking", "apiKeyRequired", "cost", "inputCost", "outputCost"),
    *("timeout", "timeoutMs", "deployment", "stream", "keep_alive"),
}
_SETTINGS = {
    "temperature": "temperature",
    "reasoning_effort": "reasoning",
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "maxTokens"),
    **dict.fromkeys(("maxOutputTokens", "num_predict"), "maxTokens"),
}
# These go into the request as they are, under the second name.
_BODY_KEYS = {
    **{key: key for key in ("top_p", "top_k", "seed", "stop", "frequency_penalty", "presence_penalty", "thinking")},
    **{key: key for key in ("response_format", "verbosity", "reasoning", "provider", "stop_sequences", "user")},
    "topP": "top_p",
    "stopSequences": "stop",
}
REQUEST_SETTINGS = (*_SETTINGS, *_BODY_KEYS)
_OWN_HOSTS = ("api.openai.com", "api.anthropic.com")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


@dataclass(frozen=True)
class Model:
    name: str
    # `model` and the settings of a short target.
    settings: JsonObject
    # Code that rewrites each answer.
    transform: JsonObject | None = None


@dataclass(frozen=True)
class Service:
    name: str
    # The keys of `http`, with promptfoo's templates still in them.
    http: JsonObject
    config: Node
    transform: JsonObject | None = None

    @property
    def reader(self) -> Node:
        """The JavaScript that takes the answer from a reply."""
        return self.config["transformResponse" if "transformResponse" in self.config.keys else "responseParser"]


@dataclass(frozen=True)
class Program:
    """JavaScript, Python, a command, or `echo`."""

    name: str
    # As the adapter takes it.
    provider: JsonObject
    transform: JsonObject | None = None


Provider = Model | Service | Program


class Providers:
    """Reads providers, and gathers the profiles that they need."""

    def __init__(self, project: Project, workspace: Workspace, env: JsonObject | None = None) -> None:
        self.project, self.workspace = project, workspace
        self.variables = Variables(project, workspace.environment, env or {})
        self.profiles: list[JsonObject] = []
        # The providers that are models, by their id in the config.
        self.models: dict[str, Model] = {}

    def read(self, node: Node) -> Provider:
        node = self._in_long_form(node)
        self.project.only_keys(node, ("id", "label", "config", "transform"), ("prompts", "env"))
        provider_id, config = node["id"].text(), node["config"]
        config.mapping()
        provider: Provider
        if provider_id in ("http", "https") or provider_id.startswith(("http://", "https://")):
            provider = Service("http", read_http(provider_id, config, self.variables), config)
        elif _is_program(provider_id):
            name = re.sub(r"^.*[/ ]|^\w+:|\.\w+(:\w+)?$", "", provider_id)
            provider = Program(slug(name), self._program(node["id"], config))
        else:
            provider = self._model(node)
            self.models.setdefault(provider_id, provider)
        if node["label"].value:
            provider = replace(provider, name=slug(node["label"].text()))
        if node["transform"].value:
            provider = replace(provider, transform=self.project.code(node["transform"], "javascript", "get_transform"))
        return provider

    def grading_program(self, node: Node) -> JsonObject | None:
        """The grader that a test names, as the adapter takes it, where that is code and no model."""
        if "text" in node.keys:
            node = node["text"]
        if node.value is None or "embedding" in node.keys:
            return None
        node = self._in_long_form(node)
        return self._program(node["id"], node["config"]) if _is_program(node["id"].text()) else None

    def judge(self, node: Node) -> JsonObject:
        """The judge's options, for the grader that a test names, if any."""
        if "text" in node.keys or "embedding" in node.keys:
            node = node["text"]
        if node.value is None or "embedding" in jsontext.dumps(node.value):
            default, environment = self.workspace.profiles.default, self.workspace.environment
            is_ready = self.workspace.profiles.places or environment.get("OPENAI_API_KEY")
            if self.models and (default.provider == "local" or not is_ready):
                first = next(iter(self.models.values()))
                self.project.notes.append(f"the config names no grader, so {first.name} judges")
                return {"model": first.settings["model"]}
            self.project.notes.append("the config names no grader, so the default profile judges")
            return {}
        if isinstance(node.value, str) and node.value in self.models:
            return {"model": self.models[node.value].settings["model"]}
        node = self._in_long_form(node)
        if node["id"].text().startswith("http"):
            node = self._chat_service_as_model(node)
        return {"model": self._model(node).settings["model"]}

    def embedder(self, node: Node) -> Json:
        if "embedding" in node.keys:
            node = node["embedding"]
        elif "embedding" not in jsontext.dumps(node.value):
            node = node.holding("openai:embedding:text-embedding-3-large")
        return self._model(self._in_long_form(node)).settings["model"]

    def _in_long_form(self, node: Node) -> Node:
        """As {id, config}."""
        node = self.project.loaded(node) if str(node.value).startswith(FILE) else node
        if isinstance(node.value, str):
            return node.holding({"id": node.value})
        if len(node.keys) == 1 and "id" not in node.keys:
            inner = node[node.keys[0]]
            return inner.holding(inner.mapping() | {"id": node.keys[0]})
        return node

    def _model(self, node: Node) -> Model:
        provider_id, config = self.variables.filled_in(node["id"]), node["config"]
        parts = _MODEL_ID.fullmatch(provider_id)
        model = parts[3] if parts else None
        if not model and config["model"].value:
            model = self.variables.filled_in(config["model"])
        if not parts or parts[1] not in _VENDORS or not model or _OTHER_PRODUCTS.match(model):
            raise node.unsupported(f"the provider {clip(provider_id, 60)} has no counterpart here")
        if (parts[2] == "completion" and parts[1] != "ollama") or (parts[1] == "huggingface" and parts[2] != "chat"):
            raise node.unsupported(f"{clip(provider_id, 60)} uses no chat API, and we have no other")
        profile: JsonObject = {"provider": "anthropic" if parts[1] == "anthropic" else "openai", "model": model}
        if parts[2] == "responses":
            profile["api"] = "responses"
        profile |= self._connection(parts[1], model, config)
        settings: JsonObject = {}
        if _VENDORS[parts[1]].has_defaults and not _REASONING_MODEL.match(model):
            settings = {"temperature": 0, "maxTokens": 1024}
        if body := self._read_settings(config, settings):
            profile["extraBody"] = body
        return Model(slug(model), {"model": self._listed(profile)} | settings)

    def _read_settings(self, config: Node, settings: JsonObject) -> JsonObject:
        """Fills in `settings`, and gives what else the request must hold."""
        body: JsonObject = {}
        for key in config.keys:
            value = self.project.loaded(config[key]).value if key == "response_format" else config[key].value
            if key in _SETTINGS:
                settings[_SETTINGS[key]] = value
            elif key in _BODY_KEYS:
                body[_BODY_KEYS[key]] = value
            elif key == "passthrough":
                body |= config[key].mapping()
            elif key == "generationConfig":
                body |= self._read_settings(config[key], settings)
            elif (key, value) in (("responseMimeType", "application/json"), ("format", "json")):
                settings["responseFormat"] = "json_object"
            elif (key, value) == ("think", False):
                settings["reasoning"] = "none"
            elif key in _UNUSED_KEYS:
                self.project.unused_keys.append(key)
            elif key not in _CONNECTION_KEYS:
                raise config[key].unsupported(f"the setting `{key}` has no counterpart here")
        return body

    def _connection(self, vendor_name: str, model: str, config: Node) -> JsonObject:
        vendor, url = _VENDORS[vendor_name], self._address(vendor_name, model, config)
        key = self._key_variable(vendor, url, config)
        if key is None and url and host_of(url) in _LOOPBACK:
            # A server on this machine seldom wants a key, and a variable that is named must be set.
            key = vendor.key if vendor.key and self.workspace.environment.get(vendor.key) else None
        elif key is None and url:
            has_other_name = vendor_name == "google" and self.workspace.environment.get("GEMINI_API_KEY")
            key = "GEMINI_API_KEY" if has_other_name else vendor.key
        connection: JsonObject = {"baseUrl": url, "apiKeyEnv": key, "maxRetries": config["maxRetries"].value}
        connection["headers"] = self.variables.without_keys(config["headers"]) or None
        return {name: value for name, value in connection.items() if value is not None}

    def _address(self, vendor: str, model: str, config: Node) -> str | None:
        written = config["apiBaseUrl"].value or config["apiHost"].value
        if not written and vendor in ("openai", "anthropic", "ollama"):
            variable = f"{vendor.upper()}_BASE_URL"
            written = self.variables.written.get(variable) or (
                vendor == "ollama" and self.workspace.environment.get(variable)
            )
        if not written and vendor.startswith("azure"):
            written = "{{ env.AZURE_API_HOST }}"
        if not written:
            return _VENDORS[vendor].url
        url = self.variables.url(str(written), config).rstrip("/")
        if not url.startswith("http") and not (url.startswith("${") and written == config["apiBaseUrl"].value):
            url = f"https://{url}"
        if vendor.startswith("azure"):
            return f"{url}/openai/deployments/{model}?api-version={config['apiVersion'].value or '2024-12-01-preview'}"
        lacks_version = vendor == "ollama" or (vendor == "openai" and config["apiHost"].value)
        return f"{url}/v1" if lacks_version and not url.endswith("/v1") else url

    def _key_variable(self, vendor: _Vendor, url: str | None, config: Node) -> str | None:
        if not config["apiKey"].value:
            return config["apiKeyEnvar"].text() if config["apiKeyEnvar"].value else None
        if name := self.variables.name_in(config["apiKey"]):
            return name
        key, is_local = config["apiKey"].text(), host_of(url or "") in _LOOPBACK
        if is_local and len(key) < 12:
            return None  # a placeholder, such as "ollama"
        name = vendor.key or "API_KEY"
        # The vendor's variable may hold the vendor's own key, which another host must not get.
        if url and not is_local and host_of(url) not in (host_of(vendor.url or ""), *_OWN_HOSTS):
            name = variable_name(f"{host_of(url) or 'server'} api key")
        return self.variables.left_behind(key, name, config["apiKey"])

    def _listed(self, profile: JsonObject) -> str:
        """The id of a profile with these settings, which is added unless the workspace has it."""
        present = [each.model_dump(by_alias=True, exclude_unset=True) for each in self.workspace.profiles.all]
        for other in (*present, *self.profiles):
            if other == {"id": other["id"]} | profile:
                return str(other["id"])
        name = unused_name(slug(str(profile["model"])), [str(other["id"]) for other in (*present, *self.profiles)])
        self.profiles.append({"id": name} | profile)
        return name

    def _chat_service_as_model(self, node: Node) -> Node:
        """A grader that is written as an HTTP call to a chat API."""
        config = node["config"]
        url = str(config["url"].value or node["id"].value)
        model = re.search(r'"model"\s*:\s*"([^"]+)"', jsontext.as_text(config["body"].value))
        if not model or not url.endswith("/chat/completions"):
            raise node.unsupported("this grader is an HTTP service, and our judge needs a model")
        settings: JsonObject = {"apiBaseUrl": url.removesuffix("/chat/completions")}
        for name, value in config["headers"].mapping().items():
            if name.lower() == "authorization":
                settings["apiKey"] = str(value).removeprefix("Bearer").strip()
        return node.holding({"id": f"openai:chat:{model[1]}", "config": settings})

    def _program(self, id_node: Node, config: Node) -> JsonObject:
        provider_id = id_node.text()
        provider: JsonObject = {"id": provider_id}
        if provider_id.startswith("exec:"):
            try:
                provider["exec"] = [*shlex.split(provider_id.removeprefix("exec:"))]
            except ValueError as error:
                raise bad(f"this command can't be read ({error})", "Correct it.", id_node.place) from None
        elif provider_id != "echo":
            file = FILE + provider_id.removeprefix(FILE).removeprefix("python:")
            provider["code"] = self.project.code(id_node.holding(file), "", "call_api")
        if config.keys:
            provider["config"] = self.variables.without_keys(config)
        return provider


def _is_program(provider_id: str) -> bool:
    return (
        provider_id == "echo" or provider_id.startswith((FILE, "python:", "exec:")) or provider_id.endswith(JAVASCRIPT)
    )
