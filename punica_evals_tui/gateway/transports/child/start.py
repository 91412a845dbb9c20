"""The script that starts the child: start.py DESCRIPTOR [FOLDER...]. The folders replace its `sys.path`."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("this is Python " + sys.version.split()[0] + ", and 3.10 or later is needed")
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this script's folder

from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


def _import_our_package() -> None:
    """By its path. The folder that holds it stays off `sys.path`, as our libraries are there too."""
    spec = spec_from_file_location("punica_evals_tui", Path(__file__).parents[3] / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    _import_our_package()
    from punica_evals_tui.gateway.transports.child.serving import serve

    descriptor, *folders = sys.argv[1:]
    del sys.argv[1:]
    sys.path[:] = folders or sys.path
    serve(int(descriptor))
elif __name__ == "__mp_main__":  # multiprocessing runs this file again in each process that it spawns
    _import_our_package()
    from punica_evals_tui.gateway.transports.child.modules import FileFinder

    sys.meta_path.append(FileFinder)
