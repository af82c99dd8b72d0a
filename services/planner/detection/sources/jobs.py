"""What is common to every CI service."""

import re
from dataclasses import dataclass

from wakeline.services.planner.detection.steps import Step

NOT_A_CHECK = re.compile(r"(?i)bench|codspeed|fuzz|downstream|^(deploy|publish|release|pages)")
"""Names of jobs and workflows."""


@dataclass(frozen=True)
class CiStep:
    step: Step
    needs_secret: bool
    job: tuple[str, str]
    """Its file and its name."""
