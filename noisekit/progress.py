"""The one way in which work says how far it has come."""

from typing import Literal

Phase = Literal["download", "forecast", "refine", "train", "predict"]


class Progress:
    """Is told how work goes, possibly from several threads. This one does nothing with it; subclass it to listen.

    `run` is the label of one of a sweep's runs. Without it, an update is about the whole command.
    """

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        """`done` of a phase's `total` files, levels, boxes, steps or images."""

    def loss(self, mean: float) -> None:
        """Of the latest steps of a training in this process."""

    def end(self, run: str) -> None:
        """No more updates will come about a run."""

    def note(self, text: str) -> None:
        """A line for whoever is waiting."""


SILENT = Progress()
