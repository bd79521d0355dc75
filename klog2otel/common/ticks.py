"""Among the contents of a live log, a tick says that time has passed."""

from enum import Enum

TICK_SECONDS = 0.25


class Tick(Enum):
    TICK = "tick"


TICK = Tick.TICK
