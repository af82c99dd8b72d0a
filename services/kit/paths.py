"""What a path says about a file."""

import re

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata)/|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|[._](test|spec)\.\w+$"
)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))
