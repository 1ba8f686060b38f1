"""How often to save a checkpoint, by the cost of saving against the cost of losing work.

A machine that gets notice saves anyway, so this is only for those that vanish. If one does so every M seconds, and a
checkpoint costs as much as C seconds of training, the interval that wastes least is √(2CM) (Young, 1974).
"""

import math

SECONDS_BETWEEN_LOSSES = 24 * 3600
SECONDS_A_GIGABYTE_SENT = 160  # of a GPU at $1 an hour, which cost as much as a gigabyte through a NAT gateway
LEAST_SECONDS = 600


def interval(size: int, pause: float, uptime: float, *, is_sent: bool) -> float:
    """The seconds to wait after a checkpoint of `size` bytes, which held training up for `pause` seconds.

    It is at most the attempt's `uptime` so far, so that machines which last only minutes still make progress.
    """
    cost = pause + (size / 1e9 * SECONDS_A_GIGABYTE_SENT if is_sent else 0)
    best = math.sqrt(2 * cost * SECONDS_BETWEEN_LOSSES)
    return max(LEAST_SECONDS, min(best, uptime))


def count(seconds: float, size: int, pause: float, *, is_sent: bool) -> int:
    """The checkpoints of an unbroken training that takes so long."""
    saved = 0
    due_at: float = LEAST_SECONDS
    while due_at < seconds:
        saved += 1
        due_at += interval(size, pause, due_at, is_sent=is_sent)
    return saved
