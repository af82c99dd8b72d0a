"""Rewrites valid syntax that our parsers do not know as syntax that they do, so that it is not reported as an error.

The result is only parsed, so its meaning may differ. Every line keeps its number.
"""

import re

from tree_sitter import Node

_JAVASCRIPT = (
    (r"\bimport (?:defer|source) (?=\*|\w+ from)", "import "),
    (r"""(?<=["']) (?:with|assert) \{[^{}\n]*\}""", ""),
    (r"\baccessor (?=[#\w])", ""),
    (r"\bfor \((?:await )?using ", "for (const "),
    (r"(?<=\s)(?:class|for|in|default|if|is)(?==[\"'{])", "name"),  # A keyword as a JSX attribute.
    (r"(?<!&)&(?![&=])", "|"),  # A bare ampersand in JSX.
)
_TYPESCRIPT = (
    *_JAVASCRIPT,
    (r"\bexport type \*", "export *"),
    (r"([<,] ?|^[ \t]+)(?:in out|in|out) (?=[A-Z]\w*(?:[,>]| extends | =|$))", r"\1"),
    (r"""\bimport\(["'][^()\n]*\)""", "imported"),
    (r"\babstract override\b", "abstract"),
    (r"\bdefault abstract class\b", "default class"),
    (r"^([ \t]+)(?:in|instanceof)(?=\??:)", r"\1key"),
)
_REWRITES = {
    "python": (
        (r"^([ \t]*)type +(\w+)(?= *[=\[])", r"\1\2"),
        (r"^([ \t]*\w+)\[\**[A-Z]\w*(?::| =|, ).*\] =", r"\1 ="),
        (r"^([ \t]*)lazy +(?=import |from )", r"\1"),
        (r"^([ \t]*except\*? +)([\w.]+(?:, *[\w.]+)+) *:", r"\1(\2):"),
    ),
    "javascript": _JAVASCRIPT,
    # The grammar runs an interface's call signatures together if no semicolon parts them.
    "typescript": (*_TYPESCRIPT, (r"(?<=[\w>\]}])(?=\n(?:[ \t]*(?:/?\*.*|//.*)?\n)*+[ \t]+<(?:[A-Z]|const |$))", ";")),
    "tsx": _TYPESCRIPT,
    "go": (
        (r"\bnew\((?![\[*]|(?:map|chan|func|struct|interface)\b)", "call("),
        (r"^(func \([^()\n]*\) \w+)\[.*?\]\(", r"\1("),
    ),
    "rust": (
        (r"\bsafe (?=fn |static )|\bunsafe (?=static )", ""),
        (r"#\[cfg\([^\[\]\n]*\)\]", ""),
        (r"\b(?:try|str)!", "attempt!"),
        (r"~|\$(?=\s)", "-"),
    ),
    "java": (
        (r"\bimport module ", "import "),
        (r"\b(?:super|this)\(", "call("),
        (r"\bcase (?:[\w.]+ _, )+", "case "),
        (r"\b(case|instanceof) (?:\w+\.)+(?=\w+\()", r"\1 "),
    ),
    "c_sharp": ((r'(?<=""")u8\b', ""), (r"\.\. var ", "var "), (r"\ballows ref struct\b", "struct")),
}


def rewritten(language: str, text: str) -> str:
    for pattern, older in _REWRITES.get(language, ()):
        text = re.sub(pattern, older, text, flags=re.MULTILINE)
    return text


def without_newer_python(text: str, root: Node) -> str:
    """Takes out the type parameters and the f-strings, which Python 3.11 may refuse. `root` is the text's tree."""
    source, stack = bytearray(text.encode()), [root]
    while stack:  # From the end of the text, so that the other nodes' positions hold.
        node = stack.pop()
        part = source[node.start_byte : node.end_byte] if node.type in ("string", "type_parameter") else b""
        lines = b"\\\n" * part.count(b"\n")
        if node.type == "string" and not node.has_error and re.match(rb"(?i)r?[ft]", part):
            source[node.start_byte : node.end_byte] = b"''" + lines + b" ''"
        elif node.type == "type_parameter" and node.parent and node.parent.type.endswith("_definition"):
            source[node.start_byte : node.end_byte] = lines
        else:
            stack += node.children
    return source.decode(errors="replace")
