"""A config's environment variables and keys. A key is carried over by its variable's name, never itself."""

import re
from dataclasses import dataclass, field

from punica_evals_tui.datatypes.json_values import Json, JsonObject
from punica_evals_tui.gateway import secrets
from punica_evals_tui.importing.promptfoo.config import Node, Project
from punica_evals_tui.workspace.environment import Environment

# As in {{ env.A or env.B or "a default" }}. People also write ${A}, which promptfoo sends as it is.
_REFERENCE = re.compile(r"\{\{\s*env\.\w+[^}]*\}\}|\$\{\w+\}")
_NAME_IN_REFERENCE = re.compile(r"(?:env\.|\$\{)(\w+)")
_DEFAULT_IN_REFERENCE = re.compile(r"""(?:default\(|\bor)\s*(["'])(.*?)\1""")
# `apiKey` holds a key, and `keywords` or `tokenizer` doesn't.
_KEY_NAME = re.compile(r"(?i)(key|token|secret|password|passwd|auth|authorization|cookie|credentials?)([_-]?id)?$")


@dataclass
class Variables:
    """Rewrites a config's texts so that they read the environment as ours do, and hold no key."""

    project: Project
    environment: Environment
    # The config's `env`.
    written: JsonObject = field(default_factory=dict)

    def in_our_form(self, text: str, node: Node) -> str:
        """With ${NAME} for each variable. One that the config sets is filled in, unless it holds a key."""

        def replaced(found: re.Match[str]) -> str:
            names = _NAME_IN_REFERENCE.findall(found[0])
            name = next((name for name in names if name in self.written or self.environment.get(name)), names[0])
            if secrets.SECRET_NAME.search(name):
                return f"${{{name}}}"
            if name in self.written:
                return str(self.written[name])
            if (default := _DEFAULT_IN_REFERENCE.search(found[0])) and not self.environment.get(name):
                self.project.notes.append(f"{name} is not set, so its default at {node.place} was written in")
                return default[2]
            return f"${{{name}}}"

        return _REFERENCE.sub(replaced, text)

    def filled_in(self, node: Node) -> str:
        """With today's values, for a text that can't read the environment here, such as a model's name."""

        def replaced(found: re.Match[str]) -> str:
            value = self.environment.get(found[1])
            if not value or secrets.SECRET_NAME.search(found[1]):
                raise node.unsupported(f"this needs the variable {found[1]}: set it, and import again")
            self.project.notes.append(f"today's value of {found[1]} was written in at {node.place}")
            return value

        return secrets.VARIABLE.sub(replaced, self.in_our_form(node.text(), node))

    def name_in(self, node: Node) -> str | None:
        """The variable that a value reads, where that is all that it does."""
        found = secrets.VARIABLE.fullmatch(self.in_our_form(node.text(), node))
        return found[1] if found else None

    def left_behind(self, key: str, variable: str, node: Node) -> str:
        secrets.register(key)
        self.project.notes.append(f"the key at {node.place} was not copied: put it into .env as {variable}")
        return variable

    def without_keys(self, node: Node, name: str = "") -> Json:
        """In our form, and with a variable in place of each key that is written out. `name` is the value's."""
        if isinstance(node.value, dict):
            return {key: self.without_keys(node[key], key) for key in node.value}
        if isinstance(node.value, list):
            return [self.without_keys(entry, name) for entry in node.entries()]
        if not isinstance(node.value, str):
            return node.value
        text = self.in_our_form(node.value, node)
        scheme, key = re.split(r"^((?:Bearer|Basic|Token) +)?", text, maxsplit=1)[1:]
        is_one_word = len(key) >= 8 and not re.search(r"\$\{|\{\{|\s", key)
        if is_one_word and (_KEY_NAME.search(name) or secrets.strike(key) == secrets.MASK):
            return f"{scheme or ''}${{{self.left_behind(key, variable_name(name), node)}}}"
        return text

    def url(self, written: str, node: Node) -> str:
        """In our form, and with no key in its query or its login."""

        def replaced(found: re.Match[str]) -> str:
            return f"{found[1]}{self.without_keys(node.holding(found[3]), found[2] or 'url_password')}"

        url = re.sub(r"([?&]([\w-]+)=)([^&]+)", replaced, self.in_our_form(written, node))
        return re.sub(r"(://[^/:@]+:)()([^/@]+)(?=@)", replaced, url)

    def json_text(self, text: str, node: Node) -> str:
        """The same for a template of JSON, which can't be parsed before it is filled."""

        def replaced(found: re.Match[str]) -> str:
            return f"{found[1]}{self.without_keys(node.holding(found[3]), found[2])}"

        return re.sub(r'("([\w-]+)"\s*:\s*")([^"\\]+)(?=")', replaced, self.in_our_form(text, node))


def variable_name(words: str) -> str:
    """X-Api-Key is X_API_KEY, and apiToken is API_TOKEN."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words)).upper()
    return name if name[:1].isalpha() else f"KEY_{name}"
