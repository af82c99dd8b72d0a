"""mini-swe-agent's default agent and prompts, saving its trajectory as its command does."""

import sys
from pathlib import Path

import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import builtin_config_dir
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

goal, record = sys.argv[1:]
config = yaml.safe_load((builtin_config_dir / "mini.yaml").read_text())
model = LitellmModel(model_name="openai/scripted", cost_tracking="ignore_errors", **config["model"])
settings = config["agent"] | {"cost_limit": 0, "output_path": Path(record) / "trajectory.json"}
DefaultAgent(model, LocalEnvironment(**config["environment"]), **settings).run(goal)
