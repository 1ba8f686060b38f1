"""How far a training has come, and its curves."""

import math
from dataclasses import dataclass, field
from typing import Any

LOSS_POINTS = 60  # on a training curve


@dataclass
class History:
    threads: int  # sums are taken in an order that depends on it, so a resumed run keeps it
    step: int = 0
    seconds: float = 0.0  # in training steps, which include reading their images
    losses: list[dict[str, float]] = field(default_factory=list)  # means over windows that end at "step"
    scores: list[dict[str, Any]] = field(default_factory=list)  # "step", "split", and the AP of each kind

    def record(self, step: int, losses: dict[str, float], steps: int) -> None:
        """Add the losses of a step, counted from 1, of a training's `steps`. Each is added once, in order."""
        window = math.ceil(steps / LOSS_POINTS)
        already_in_window = (step - 1) % window
        previous = self.losses.pop() if already_in_window else losses
        count = already_in_window + 1
        means = {name: previous[name] + (value - previous[name]) / count for name, value in losses.items()}
        self.losses.append({"step": step, **means})
