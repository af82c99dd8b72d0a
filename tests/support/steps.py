"""Steps for the guardian's signals to read."""

from dataclasses import replace

from wakeline.services.guardian.signals import Assignment, FileEdit, StepHistory, ToolStep, observe


def bash(command, output="", code=0):
    return ToolStep(0, "Bash", {"command": command}, output, is_error=code != 0, exit_code=code)


def edit(path, old="", new="", status="modified", clipped=False):
    lines = [*(f"-{line}" for line in old.splitlines()), *(f"+{line}" for line in new.splitlines())]
    change = FileEdit(path, status, "\n".join([f"--- a/{path}", f"+++ b/{path}", "@@ -1 +1 @@", *lines]), clipped)
    return ToolStep(0, "Edit", {"file_path": path, "old_string": old, "new_string": new}, "Edited.", edits=(change,))


def follow(steps, assignment=None, trail=None):
    trail, signals = trail or StepHistory(), []
    for number, step in enumerate(steps, 1):
        trail, new = observe(trail, replace(step, number=number), assignment or Assignment())
        signals += new
    return trail, signals


def flags(steps, assignment=None):
    return [(signal.number, signal.kind) for signal in follow(steps, assignment)[1]]
