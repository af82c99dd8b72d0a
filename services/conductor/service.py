"""The conductor as a service. It only decides."""

from contextlib import nullcontext
from typing import Never, assert_never

from wakeline.services.conductor.board import Board
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.kit.service import Service

CONDUCTOR: Service[Board, Never] = Service("conductor", DECIDER, lambda _: nullcontext(assert_never))
