import pytest

from tests.support.dummies import armoured, github_token, key_lines
from wakeline.contracts.masks import MASKS
from wakeline.contracts.tools.workspace import Edit
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.unmasking import MaskedFile, MaskError
from wakeline.services.workspace.tools.edits import edited
from wakeline.services.workspace.tools.text_files import ToolError, rewritten

ONE, TWO = github_token(1), github_token(2)
SECRETS = Secrets(["first-known-1", "second-known-2"])
URL = "db://app:blue-otter-17@host"
FILE = f"a = '{ONE}'\nb = '{TWO}'\nc = 'first-known-1'\nd = 'second-known-2'\nurl = '{URL}'\n{armoured(key_lines())}"
mask = SECRETS.mask


def write(before, text):
    return MaskedFile(before, SECRETS).unmasked(rewritten(before, text))


def edit(before, old, new, everywhere=False):
    call = Edit(file_path="a", old_string=old, new_string=new, replace_all=everywhere)
    content, report = edited(before.encode(), call, SECRETS)
    assert mask(report) == report or mask(new) != new
    return content.decode()


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_that_is_written_back_keeps_each_secret_in_its_place(saved):
    a, b, c, d, *rest = FILE.split("\n")
    wanted = "\n".join([d, "# The same", b.replace("b =", "renamed ="), c, a, *rest])

    assert write(saved(FILE), mask(wanted)) == saved(wanted)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"a = '{ONE}'\nb = '{TWO}'", f"a = '{TWO}'\nb = '{ONE}'"),
        (f"'{ONE}'", "environ['A']"),
        ("c = 'first-known-1'\n", ""),
        (f"url = '{URL}'", f"address = (\n    '{URL}'\n)"),
    ],
)
def test_an_edit_may_span_move_or_remove_a_mask(old, new):
    assert edit(FILE, mask(old), mask(new)) == FILE.replace(old, new)


def test_a_dummy_that_the_model_wrote_can_be_quoted_and_replaced():
    assert edit(f"t = '{ONE}'", f"t = '{ONE}'", f"u = ['{ONE}', '{TWO}']") == f"u = ['{ONE}', '{TWO}']"


def test_two_passwords_under_one_mask_never_change_places():
    dev, live = "[dev]\nport=1\nDB_PASS=blue-otter-17\n", "[live]\nport=1\nDB_PASS=green-heron-23\n"

    assert edit(dev + live, "[live]", "# Ours\n[production]") == dev + live.replace("[live]", "# Ours\n[production]")
    with pytest.raises(MaskError, match="several secrets"):
        write((dev + live).encode(), mask(live + dev))


def test_a_subscript_is_no_mask():
    assert edit("c = 'first-known-1'\n", "\n", "\nd = vault[secret]\n") == "c = 'first-known-1'\nd = vault[secret]\n"


def test_a_mask_that_a_file_spells_out_stays_a_mask():
    text = f"# Shown as {mask(TWO)} or [secret]\nc = 'first-known-1'\n"

    assert write(text.encode(), mask(text) + "x\n") == f"{text}x\n".encode()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("secret", "hidden", "part of a secret's mask"),
        (ONE[:10], "x", "not in the file"),
        (f'a = "{mask(ONE)}"', "x", "closest match is at line 1"),
        ("db://", "db:", "no longer be recognised"),
        (mask(URL), MASKS.findall(mask(URL))[0], "no longer be recognised"),
        (mask(ONE), mask(github_token(3)), "does not hold"),
        (mask(ONE), "[secret:...]", "damage a mask"),
        ("c = ", "e = ", "several secrets"),
    ],
)
def test_an_edit_that_would_damage_or_reveal_a_secret_is_refused(old, new, words):
    with pytest.raises((ToolError, MaskError), match=words) as refusal:
        edit(FILE, old, new, everywhere=old == "secret")

    assert mask(str(refusal.value)) == str(refusal.value)


async def test_no_tool_shows_a_part_of_a_key_and_edits_hold_after_a_resume(bench):
    lines = key_lines(width=50)
    await bench.start({"key.pem": armoured(lines), "a.py": f"T = '{ONE}'\nU = '{TWO}'\n"})
    shown = [
        await bench.call("Read", file_path="key.pem", offset=4, limit=2),
        await bench.call("Grep", pattern=lines[5][:9].replace("+", r"\+")),
        await bench.bash("tail -4 key.pem; git log -p"),
    ]
    await bench.resume()
    await bench.call("Write", file_path="a.py", content=mask(f"U = '{TWO}'\nT = '{ONE}'\n"))
    await bench.call("Write", file_path="b.py", content=f"DUMMY = '{github_token(3)}'\n")
    await bench.bash(mask(f"cat > a.py <<END\n# Both\nT = '{ONE}'\nU = '{TWO}'\nEND"))
    copied = await bench.bash(f"echo '{mask(ONE)}' > c.py")
    compared = await bench.bash(f"grep -c {ONE} a.py; grep -c {TWO} a.py; grep -c {github_token(3)} b.py")

    assert all("[secret:" in each.output for each in shown)
    assert not any(secret in each.output for each in shown for secret in (ONE, TWO, *lines))
    assert copied.snapshot is None and "left out" in copied.output
    assert compared.output.startswith("1\n1\n1\n[Exit code 0]")
