"""A faster `dataclasses.replace` for the folds, which copy a frozen dataclass several times for each event.

It copies the instance's `__dict__`, so it does not suit a class with slots, `__post_init__` or a `cached_property`.
"""

from typing import TYPE_CHECKING

__all__ = ["replace"]

if TYPE_CHECKING:  # mypy checks the names and types of the changed fields only for the standard function.
    from dataclasses import replace
else:

    def replace(original, /, **changes):
        copy = object.__new__(type(original))
        vars(copy).update(vars(original), **changes)
        return copy
