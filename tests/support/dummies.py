"""Values that look like secrets. They are made here, so that no scanner finds one in this repository."""

import base64
import random
import string
import textwrap


def jumble(seed, length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(letters, k=length))


def github_token(seed=0):
    return "ghp" + "_" + jumble(seed, 36)


def key_lines(seed=0, size=610, width=64):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), width)


def armoured(lines, kind="RSA PRIVATE" + " KEY"):
    return "\n".join([f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----", ""])
