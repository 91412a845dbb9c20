"""What loading any local model needs: its libraries, its name or folder, and a line of progress."""

import asyncio
import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from punica_evals_tui.datatypes.errors import Place
from punica_evals_tui.gateway.endpoint import CallError
from punica_evals_tui.gateway.installed import require_extra
from punica_evals_tui.workspace.profiles import Profile

Notify = Callable[[str], None]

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
            from huggingface_hub.utils import logging as hub_logging
            from transformers.utils import logging

            hub_logging.set_verbosity_error()
            logging.set_verbosity_error()
            logging.disable_progress_bar()
            notify(f"loading {name}")
            yield
        except Exception as error:
            raise CallError(f"the model {name} can't be loaded: {error}", fatal=True) from None


def load_weights(auto_class: Any, name: str, notify: Notify) -> Any:
    """With one of transformers' Auto classes, onto the GPU where there is one."""
    import torch

    gpu = torch.cuda.is_available()
    # Half precision is emulated, and so slower, on most CPUs.
    dtype = "auto" if gpu else torch.float32
    progress = _download_progress(name, notify)
    model = auto_class.from_pretrained(name, dtype=dtype, trust_remote_code=False, tqdm_class=progress)
    return model.to("cuda" if gpu else "cpu").eval()


def end_tokens(model: Any, tokenizer: Any) -> set[int]:
    ends = model.generation_config.eos_token_id
    return {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id}


def _download_progress(name: str, notify: Notify) -> type:
    """A `tqdm_class` that reports a download through `notify`, in place of drawing a bar."""
    from tqdm import tqdm

    class Progress(tqdm):  # type: ignore[misc]
        # tqdm's default lock starts a helper process, which fails while the panel holds stderr.
        _lock = threading.RLock()

        def __init__(self, *arguments: object, **options: object) -> None:
            options.pop("name", None)
            super().__init__(*arguments, **options | {"disable": False, "file": io.StringIO(), "mininterval": 0.25})

        def display(self, *_: object, **__: object) -> None:
            if self.unit == "B" and self.total:
                notify(f"downloading {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB: {name}")

    return Progress
