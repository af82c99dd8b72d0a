"""Runs the tests once on each version of the calculator, for all the sessions of a test run.

Hundreds of sessions check the same few versions on their way to what they test. A check is shared only if its result
can depend on nothing but the Python files of its tree. All others run each time, as every check does for a test that
uses the fixture `every_check_runs`.
"""

import json
import os
import re
import shutil
import uuid
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.workspace.checks.handler import ChecksHandler

FOLDER = "STEADY_CHECKS"
"""The variable that names the folder of results, so that forked commands find it too."""
_ROOT = "<the checkout>"
_COMMANDS = ("python3 -m pytest", "true")
_NEVER_READ = re.compile(r"(\w+/)*(?!test|requirements)[\w-]+\.(txt|md|png)|wakeline\.toml")
_RUN = re.compile(r"(\w+/)*\w+\.py|pytest\.ini")
_REACHES_OUT = re.compile(rb"(?m)^\s*(import|from) (?!(calc|pytest)( import |$))|; *import|open\(|__|tmp_?(path|dir)")
_check_tree = ChecksHandler._check_tree


def share_steady_checks():
    ChecksHandler._check_tree = _check_tree_once


async def _check_tree_once(self, request, tree, commands):
    key = FOLDER in os.environ and _key(self._resources, request, tree, commands)
    if not key:
        return await _check_tree(self, request, tree, commands)
    file, root = Path(os.environ[FOLDER], key), self._resources.clone.repository.root
    if file.exists():
        kept, results = json.loads(file.read_text())
        if results:
            await self._log.put_text(results)
        kept["test"]["output"] = kept["test"]["output"].replace(_ROOT, root)
        return ChecksCompleted.model_validate(kept).model_copy(update=request.subject)
    checks = await _check_tree(self, request, tree, commands)
    test = checks.test
    if (test.results or test.passed) and not (checks.cached or checks.frozen or checks.surroundings or test.timed_out):
        kept = checks.model_dump(mode="json")
        kept["test"]["output"] = test.output.replace(root, _ROOT)
        draft = file.with_name(uuid.uuid4().hex)
        draft.write_text(json.dumps([kept, test.results and await self._log.get_text(test.results)]))
        draft.replace(file)
    return checks


def _key(resources, request, tree, commands):
    """All that the result depends on, or None if that is not known."""
    clone, settings = resources.clone, resources.settings
    is_plain = request.test in _COMMANDS and not (request.lint or request.analyser)
    is_plain &= settings.sandbox == "local" and not (commands.setup or commands.services or commands.test_report)
    if not is_plain or clone.repository.folder or Path(clone.repository.root, ".venv").exists():
        return None
    files = {path: id for path, (_, id) in clone.entries(tree).items() if not _NEVER_READ.fullmatch(path)}
    if not all(_RUN.fullmatch(path) and not _REACHES_OUT.search(clone.read(id)) for path, id in files.items()):
        return None
    return digest_of(json.dumps([files, request.test, request.only, commands.env, shutil.which("python3")]).encode())
