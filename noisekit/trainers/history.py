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

    def record(self, losses: dict[str, float], steps: int) -> None:
        """Count one more of a training's `steps`."""
        earlier = self.step % math.ceil(steps / LOSS_POINTS)  # steps that are already in this window
        means = self.losses.pop() if earlier else losses
        self.step += 1
        means = {name: means[name] + (value - means[name]) / (earlier + 1) for name, value in losses.items()}
        self.losses.append({"step": self.step, **means})
