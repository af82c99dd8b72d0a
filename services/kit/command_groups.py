"""A check's command as groups that can run apart, such as `(cd api && pytest) && (cd web && npm test)`."""

import re
from collections.abc import Iterable

_PIECE = re.compile(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\{[^}]*\}|&&\s*|\|\||[<>|]&|&>|<<|[\w./=-]+|.""")
_NOT_A_PLAIN_CHAIN = {";", "&", "||", "\n", "<<", "{", "["}
_WORD = r"""(?:'[^']*'|"[^"]*"|\$\([^()]*\)|\\.|[^\s'";&|()\\])*"""
_SETTING = re.compile(rf"(cd|pushd|popd|export|unset|set|source|\.|umask|ulimit)(\s.*)?|(\w+={_WORD}\s*)+", re.DOTALL)


def steps(command: str) -> list[str]:
    """What `&&` joins. A command that is anything but such a chain is one step."""
    found, depth = [""], 0
    for piece in _PIECE.findall(command.strip()):
        depth += (piece == "(") - (piece == ")")
        starts_a_comment = piece == "#" and not found[-1][-1:].strip()
        is_odd = piece in _NOT_A_PLAIN_CHAIN and not (piece == "[" and found[-1] != "[")
        if depth < 0 or starts_a_comment or piece in ("'", '"', "`") or (is_odd and not depth):
            return [command]
        if piece.startswith("&&") and not depth:
            found.append("")
        else:
            found[-1] += piece
    found = [step.strip() for step in found]
    return [command] if depth or not all(found) or any(map(_ties_the_rest, found[:-1])) else found


def _ties_the_rest(step: str) -> bool:
    """It could not be done again for each later step, as with `export DATA=$(mktemp -d)`."""
    is_computed = is_setting(step) and re.search(r"\$\((?!pwd\))|`|\$RANDOM|\$\$", step)
    return bool(is_computed or re.match(r"(trap|eval|exec|exit|shopt)\b(?![\w./-])", step))


def is_setting(step: str) -> bool:
    """It only prepares the shell for the steps after it."""
    return bool(_SETTING.fullmatch(step))


def preparation(command: str) -> tuple[list[str], list[str]]:
    """Its first steps, as long as they only prepare the shell, and the others."""
    found = steps(command)
    count = next((number for number, step in enumerate(found[:-1]) if not is_setting(step)), len(found) - 1)
    return found[:count], found[count:]


def groups(command: str) -> list[str]:
    """Each without its parentheses, and after any `cd` or `export` that comes before them all."""
    settings, others = preparation(command)
    if not all(map(_is_a_group, others)):
        return [command]
    return [" && ".join([*settings, _kept_whole(inner, settings)]) for step in others for inner in _inside(step)]


def joined(commands: Iterable[str]) -> str:
    """One command that has each group of these once."""
    given = list(dict.fromkeys(commands))
    found = dict.fromkeys(group for command in given for group in groups(command))
    return given[0] if len(given) == 1 else " && ".join(map(enclosed, found))


def enclosed(group: str) -> str:
    """To bash, `((` starts arithmetic."""
    return f"( {group} )" if group.startswith("(") else f"({group})"


def has_separators(command: str) -> bool:
    """Whether something other than `&&` may join its steps."""
    return bool(re.search(r"[;\n]|\|\||(?<![&<>|])&(?![&>])", command))


def tolerated(command: str) -> str:
    """A group whose failure does not count."""
    return f"{command} || true"


def _inside(step: str) -> list[str]:
    return groups(step.strip()[1:-1].strip())


def _kept_whole(group: str, settings: list[str]) -> str:
    return enclosed(group) if settings and has_separators(group) else group


def _is_a_group(step: str) -> bool:
    depth, pieces = 0, _PIECE.findall(step.strip())
    for number, piece in enumerate(pieces, 1):
        depth += (piece == "(") - (piece == ")")
        if not depth:
            return number == len(pieces) > 2
    return False
