"""Steps for the guardian's signals to read."""

from dataclasses import replace

from wakeline.services.guardian.signals import Edit, Remit, Step, Trail, observe


def bash(command, output="", code=0):
    return Step(0, "Bash", {"command": command}, output, is_error=code != 0, exit_code=code)


def edit(path, old="", new="", status="modified"):
    lines = [*(f"-{line}" for line in old.splitlines()), *(f"+{line}" for line in new.splitlines())]
    change = Edit(path, status, "\n".join([f"--- a/{path}", f"+++ b/{path}", "@@ -1 +1 @@", *lines]))
    return Step(0, "Edit", {"file_path": path, "old_string": old, "new_string": new}, "Edited.", edits=(change,))


def follow(steps, remit=None, trail=None):
    trail, signals = trail or Trail(), []
    for number, step in enumerate(steps, 1):
        trail, new = observe(trail, replace(step, number=number), remit or Remit())
        signals += new
    return trail, signals


def flags(steps, remit=None):
    return [(signal.number, signal.kind) for signal in follow(steps, remit)[1]]
