"""promptfoo's providers as profiles, services and code. A key is carried over by its variable's name, never itself."""

import re
import shlex
from dataclasses import dataclass, field
from urllib.parse import urlencode

from punica_evals_tui.datatypes import jsontext
from punica_evals_tui.datatypes.errors import bad, clip
from punica_evals_tui.datatypes.json_values import Json, JsonObject, object_or_empty
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing.content import slug, unused_name
from punica_evals_tui.importing.promptfoo.config import FILE, JAVASCRIPT, Node, Project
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
    "fireworks": _Vendor("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
}
_MODEL_ID = re.compile(r"([a-z]+)(?::(chat|messages|responses|completion|embeddings?)(?=:|$))?(?::(.+))?")
_OTHER_PRODUCTS = re.compile(r"(assistant|agents?|image|video|realtime|live|moderation|transcription|chatkit):|.*-sdk$")
_REASONING_MODEL = re.compile(r"(?:.*/)?(?:o[1-9]|gpt-[5-9])")
_CONNECTION_KEYS = {"apiKey", "apiKeyEnvar", "apiBaseUrl", "apiHost", "apiVersion", "headers", "model", "maxRetries"}
_UNUSED_KEYS = {"showThinking", "apiKeyRequired", "cost", "inputCost", "outputCost", "timeout", "deployment", "stream"}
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
_HTTP_KEYS = ("url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser", "maxRetries")
_REFUSED_HTTP_KEYS = ("request", "transformRequest", "sessionParser", "session", "auth", "signatureAuth", "tls")
_FROM_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*(?:\|[^}]*)?\}\}|\$\{(\w+)\}")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


@dataclass(frozen=True)
class Model:
    name: str
    # `model` and the settings of a short target.
    settings: JsonObject


@dataclass(frozen=True)
class Service:
    name: str
    # The keys of `http`, with promptfoo's templates still in them.
    http: JsonObject
    transform: Node


@dataclass(frozen=True)
class Program:
    """JavaScript, Python, a command, or `echo`."""

    name: str
    # As the adapter takes it.
    provider: JsonObject


Provider = Model | Service | Program


@dataclass
class Providers:
    """Reads providers, and gathers the profiles that they need."""

    project: Project
    workspace: Workspace
    # The config's `env`.
    variables: JsonObject = field(default_factory=dict)
    profiles: list[JsonObject] = field(default_factory=list)
    # The providers that are models, by their id in the config.
    models: dict[str, Model] = field(default_factory=dict)

    def read(self, node: Node) -> Provider:
        node = self._in_long_form(node)
        self.project.only_keys(node, ("id", "label", "config", "env"), ("transform", "prompts"))
        provider_id, config = node["id"].text(), node["config"]
        config.mapping()
        label = slug(node["label"].text()) if node["label"].value else None
        if provider_id in ("http", "https") or provider_id.startswith(("http://", "https://")):
            transform = config["transformResponse" if "transformResponse" in config.keys else "responseParser"]
            return Service(label or "http", self._http(provider_id, config), transform)
        if provider_id == "echo":
            return Program(label or "echo", {"id": "echo"})
        if provider_id.startswith((FILE, "python:", "exec:")) or provider_id.endswith(JAVASCRIPT):
            name = re.sub(r"^.*[/ ]|^\w+:|\.\w+(:\w+)?$", "", provider_id)
            return Program(label or slug(name), self._program(node["id"], config))
        model = self._model(node)
        self.models.setdefault(provider_id, model)
        return Model(label or model.name, model.settings)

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
        provider_id, config = self._with_variables(node["id"].text(), node), node["config"]
        parts = _MODEL_ID.fullmatch(provider_id)
        model = str((parts and parts[3]) or config["model"].value or "")
        if not parts or parts[1] not in _VENDORS or not model or _OTHER_PRODUCTS.match(model) or "${" in model:
            raise node.unsupported(f"the provider {clip(provider_id, 60)} has no counterpart here")
        if parts[2] == "completion" and parts[1] != "ollama":
            raise node.unsupported(f"{clip(provider_id, 60)} uses the old completions API, and we use chat")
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
            elif key in _UNUSED_KEYS:
                self.project.unused_keys.append(key)
            elif key not in _CONNECTION_KEYS:
                raise config[key].unsupported(f"the setting `{key}` has no counterpart here")
        return body

    def _connection(self, vendor_name: str, model: str, config: Node) -> JsonObject:
        vendor, url = _VENDORS[vendor_name], self._address(vendor_name, model, config)
        key = self._key_variable(vendor_name, config)
        if key is None and url and host_of(url) in _LOOPBACK:
            # A server on this machine seldom wants a key, and a variable that is named must be set.
            key = vendor.key if vendor.key and self.workspace.environment.get(vendor.key) else None
        elif key is None and url:
            has_other_name = vendor_name == "google" and self.workspace.environment.get("GEMINI_API_KEY")
            key = "GEMINI_API_KEY" if has_other_name else vendor.key
        connection: JsonObject = {"baseUrl": url, "apiKeyEnv": key, "maxRetries": config["maxRetries"].value}
        connection["headers"] = self.without_keys(config["headers"]) or None
        return {name: value for name, value in connection.items() if value is not None}

    def _address(self, vendor: str, model: str, config: Node) -> str | None:
        written = config["apiBaseUrl"].value or config["apiHost"].value
        if not written and vendor in ("openai", "anthropic", "ollama"):
            variable = f"{vendor.upper()}_BASE_URL"
            written = self.variables.get(variable) or (vendor == "ollama" and self.workspace.environment.get(variable))
        if not written:
            if vendor.startswith("azure"):
                raise config.unsupported("an Azure provider needs `apiHost` in its config")
            return _VENDORS[vendor].url
        url = self._without_key_in_url(self._with_variables(str(written), config), config).rstrip("/")
        if not url.startswith(("http", "${")):
            url = f"https://{url}"
        if vendor.startswith("azure"):
            return f"{url}/openai/deployments/{model}?api-version={config['apiVersion'].value or '2024-12-01-preview'}"
        lacks_version = vendor == "ollama" or (vendor == "openai" and config["apiHost"].value)
        return f"{url}/v1" if lacks_version and not url.endswith("/v1") else url

    def _key_variable(self, vendor: str, config: Node) -> str | None:
        if not config["apiKey"].value:
            return config["apiKeyEnvar"].text() if config["apiKeyEnvar"].value else None
        key = config["apiKey"].text()
        if named := _FROM_ENVIRONMENT.fullmatch(key):
            return named[1] or named[2]
        if len(key) < 12 and host_of(str(config["apiBaseUrl"].value)) in _LOOPBACK:
            return None  # a placeholder, such as "ollama"
        return self._left_behind(key, _VENDORS[vendor].key or f"{vendor.upper()}_API_KEY", config["apiKey"])

    def _left_behind(self, key: str, variable: str, node: Node) -> str:
        secrets.register(key)
        self.project.notes.append(f"the key at {node.place} was not copied: put it into .env as {variable}")
        return variable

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

    def _http(self, provider_id: str, config: Node) -> JsonObject:
        self.project.only_keys(config, _HTTP_KEYS, _REFUSED_HTTP_KEYS)
        url = self._with_variables(
            config["url"].text() if "://" not in provider_id or config["url"].value else provider_id, config
        )
        url = self._without_key_in_url(url, config)
        for name, value in object_or_empty(self.without_keys(config["queryParams"])).items():
            url += f"{'&' if '?' in url else '?'}{urlencode({name: ''})}{value}"
        http: JsonObject = {"url": url, "method": str(config["method"].value or "GET").upper()}
        headers = object_or_empty(self.without_keys(config["headers"]))
        content_type = next(
            (str(headers.pop(name)) for name in list(headers) if name.lower() == "content-type"), "json"
        )
        if headers:
            http["headers"] = headers
        body = self.project.loaded(config["body"]) if str(config["body"].value).startswith(FILE) else config["body"]
        if isinstance(body.value, str):
            body = body.holding(jsontext.json_or_text(body.value))
        if isinstance(body.value, str) or "json" not in content_type:
            raise config["body"].unsupported("this body is not JSON whose texts are templates")
        if body.value is not None and http["method"] != "GET":
            http["body"] = self.without_keys(body)
        return http

    def _program(self, id_node: Node, config: Node) -> JsonObject:
        provider_id = id_node.text()
        provider: JsonObject = {"id": provider_id}
        if provider_id.startswith("exec:"):
            try:
                provider["exec"] = [*shlex.split(provider_id.removeprefix("exec:"))]
            except ValueError as error:
                raise bad(f"this command can't be read ({error})", "Correct it.", id_node.place) from None
        else:
            file = FILE + provider_id.removeprefix(FILE).removeprefix("python:")
            provider["code"] = self.project.code(id_node.holding(file), "", "call_api")
        if config.keys:
            provider["config"] = self.without_keys(config)
        return provider

    def without_keys(self, node: Node, name: str = "") -> Json:
        """With ${VARIABLE} in place of each key that is written out, and of promptfoo's {{ env.VARIABLE }}."""
        if isinstance(node.value, dict):
            return {key: self.without_keys(node[key], key) for key in node.value}
        if isinstance(node.value, list):
            return [self.without_keys(entry, name) for entry in node.entries()]
        if not isinstance(node.value, str):
            return node.value
        text = self._with_variables(node.value, node)
        scheme, key = re.split(r"^((?:Bearer|Basic|Token) +)?", text, maxsplit=1)[1:]
        if secrets.SECRET_NAME.search(name) and len(key) >= 8 and not re.search(r"\$\{|\{\{|\s", key):
            variable = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).upper()
            return f"{scheme or ''}${{{self._left_behind(key, variable, node)}}}"
        return text

    def _without_key_in_url(self, url: str, node: Node) -> str:
        def replaced(found: re.Match[str]) -> str:
            return f"{found[1]}{self.without_keys(node.holding(found[3]), found[2] or 'url_password')}"

        url = re.sub(r"([?&]([\w-]+)=)([^&]+)", replaced, url)
        return re.sub(r"(://[^/:@]+:)()([^/@]+)(?=@)", replaced, url)

    def _with_variables(self, text: str, node: Node) -> str:
        """A variable that the config's `env` sets is filled in, unless it holds a key."""

        def replaced(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name in self.variables and not secrets.SECRET_NAME.search(name):
                return str(self.variables[name])
            default = re.search(r"""default\(\s*(["'])(.*?)\1""", found[0])
            if default and not secrets.SECRET_NAME.search(name) and not self.workspace.environment.get(name):
                self.project.notes.append(f"{name} is not set, so its default at {node.place} was written in")
                return default[2]
            return f"${{{name}}}"

        return _FROM_ENVIRONMENT.sub(replaced, text)
