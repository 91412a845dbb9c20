"""One module for each kind of model server, and the table that finds it."""

from importlib import import_module
from pathlib import Path

from punica_evals_tui.datatypes.errors import Place, bad
from punica_evals_tui.gateway.endpoint import Callee
from punica_evals_tui.workspace.profiles import Profile

CHAT = "llm.chat"
EMBED = "llm.embed"

# For each `provider` and `api` of a profile, the class that serves each capability. It is imported on first use.
PROVIDERS = {
    ("openai", "chat"): {CHAT: "openai:ChatCompletions", EMBED: "openai_embeddings:HostedEmbedder"},
    ("openai", "responses"): {CHAT: "responses:Responses", EMBED: "openai_embeddings:HostedEmbedder"},
    ("anthropic", "chat"): {CHAT: "anthropic:Messages"},
    ("local", "chat"): {CHAT: "local:LocalChat", EMBED: "local_embeddings:LocalEmbedder"},
}


def connect(capability: str, profile: Profile, place: Place | None, root: Path) -> Callee:
    classes = PROVIDERS[profile.provider, profile.api]
    if capability not in classes:
        able = sorted({provider for (provider, _), served in PROVIDERS.items() if capability in served})
        message = f"the profile '{profile.id}' can't serve {capability}"
        raise bad(message, f"As `model`, name a profile whose provider is {' or '.join(able)}.", place)
    module, _, name = classes[capability].partition(":")
    endpoint: Callee = getattr(import_module(f"{__name__}.{module}"), name)(profile, place, root)
    return endpoint
