# /// script
# requires-python = ">=3.12"
# dependencies = ["harbor==0.26.0"]
# ///
"""Writes a Claude Code or Codex session as ATIF, with the converters of Harbor, which defines that format.

Usage: uv run examples/to_atif.py claude|codex TRANSCRIPT.jsonl run.json
"""

import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Otherwise Harbor's litellm downloads its prices.

from harbor.agents.installed.claude_code import ClaudeCode
from harbor.agents.installed.codex import Codex

AGENTS = {"claude": ClaudeCode, "codex": Codex}


def main(agent: str, transcript: Path, output: Path) -> None:
    with TemporaryDirectory() as scratch:
        logs = Path(scratch)
        folder = logs / "sessions/projects/project"  # Harbor reads a whole folder, so this one holds one session.
        folder.mkdir(parents=True)
        (folder / f"{transcript.stem}.jsonl").write_text(transcript.read_text("utf-8-sig"), "utf-8")
        if (subagents := transcript.with_suffix("") / "subagents").is_dir():
            shutil.copytree(subagents, folder / transcript.stem / "subagents")
        trajectory = AGENTS[agent](logs_dir=logs).convert_trajectory(logs)
    if trajectory is None:
        sys.exit(f"{transcript} is not a session that {agent} saved")
    output.write_text(json.dumps(trajectory.to_json_dict()))  # Not to stdout, where litellm prints too.


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in AGENTS or not Path(sys.argv[2]).is_file():
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
