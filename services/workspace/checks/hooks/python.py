"""Python loads this at start-up. It attaches a hook when a test runner is imported, and otherwise does nothing."""

from __future__ import annotations

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LIBRARY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_PROGRAMS = os.path.join(os.path.dirname(_LIBRARY), "bin")
_HOOKS = {"_pytest.config": "for_pytest", "unittest": "for_unittest", "tox": "for_tox", "nox": "for_tox"}


class _Watcher:
    def __init__(self) -> None:
        self._awaited = dict(_HOOKS)

    def find_spec(self, name: str, *_: object) -> Any:
        hook = self._awaited.pop(name, None)
        if hook is None:
            return None
        from importlib.util import find_spec

        spec = find_spec(name)
        # Finding a module is not yet importing it.
        self._awaited[name] = hook
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, hook)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, hook: str) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        importlib.import_module(f".{self._hook}", __package__).attach(module)


def stop_watching() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Watcher)]


def start() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _LIBRARY]
    path = os.environ.get("PATH", "")
    if _PROGRAMS not in path:
        os.environ["PATH"] = f"{_PROGRAMS}:{path}"
    sys.meta_path.insert(0, _Watcher())
    # This took the place of any `sitecustomize` that the system or the project has.
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
