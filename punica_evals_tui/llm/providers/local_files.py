"""Finding a local model's files, in a folder or on the Hugging Face hub."""

import asyncio
import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.extras import require_extra
from punica_evals_tui.workspace.profiles import Profile

Notify = Callable[[str], None]

TOKENIZER_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
MODEL_FILES = [*TOKENIZER_FILES, "*.safetensors"]

# transformers can't be imported from two threads at once.
_loading = threading.Lock()


def source(profile: Profile, root: Path) -> str:
    """A folder, or a model's name on the hub."""
    return str(root / profile.model) if (root / profile.model).is_dir() else profile.model


def require_libraries(profile: Profile, place: Place | None) -> None:
    require_extra("local", f"the profile '{profile.id}'", "torch", "transformers", place=place)


def from_any_thread(notify: Notify) -> Notify:
    loop = asyncio.get_running_loop()

    def on_the_loop(text: str) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(notify, text)

    return on_the_loop


@contextmanager
def loading(name: str, notify: Notify) -> Iterator[None]:
    """Starts transformers quietly, and makes any failure inside stop the run."""
    with _loading:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        # Threads that spin while they wait halve the speed as soon as anything else wants a core.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        try:
            notify(f"starting torch, for {name}")
            from transformers.utils import logging

            logging.set_verbosity_error()
            logging.disable_progress_bar()
            yield
        except Exception as error:
            raise CallError(f"the model {name} can't be loaded: {error}", fatal=True) from None


def folder(name: str, notify: Notify, files: list[str], skipped: str = "*/*") -> str:
    """The folder of that name, or one with the files that were downloaded."""
    if Path(name).is_dir():
        return name
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import logging
    from tqdm import tqdm

    logging.set_verbosity_error()

    class Progress(tqdm):  # type: ignore[misc]
        """Reports a download through `notify`, in place of drawing a bar."""

        told = 0.0

        # tqdm's default lock starts a helper process, which fails while the panel holds stderr.
        _lock = threading.RLock()

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*arguments, **options | {"disable": False, "file": io.StringIO()})

        def display(self, *_: Any, **__: Any) -> None:
            if self.unit == "B" and self.total and time.monotonic() - Progress.told > 0.25:
                Progress.told = time.monotonic()
                notify(f"downloading {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB: {name}")

    notify(f"looking for {name}")
    # Falls back on the cache by itself when the hub is out of reach.
    return str(snapshot_download(name, allow_patterns=files, ignore_patterns=[skipped], tqdm_class=Progress))
