"""Tests that share a name are told apart by a number."""

import re


def numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name} (#{number})"


def without_number(name: str) -> str:
    return re.sub(r" \(#\d+\)$", "", name)
