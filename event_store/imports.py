"""Makes large imports cheaper. It is in this package because every layer that does I/O may import it."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import cast


def import_large(name: str) -> ModuleType:
    """For an import that makes many objects, which all stay. The collector would search them again and again."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def without_module(name: str) -> Iterator[None]:
    """In this block, a library that imports `name` if it can finds that it cannot."""
    modules = cast(dict[str, ModuleType | None], sys.modules)
    is_hidden = modules.setdefault(name, None) is None
    try:
        yield
    finally:
        if is_hidden:
            modules.pop(name, None)
