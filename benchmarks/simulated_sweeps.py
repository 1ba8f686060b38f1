"""Thousands of sweeps at once, on curves whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from noisekit.analysis.curve import Curve
from noisekit.data.polygons import Floats

CLEAN_AP = 0.6
KEEP = 0.95
HIGHEST = 10.0
FORECAST_SPREAD = 0.2  # of the log of the factor by which a forecast mistakes the level

Shape = Callable[[Floats], Floats]  # the share of the clean AP that is left at each level

SHAPES: dict[str, dict[str, Shape]] = {
    "straight": {
        "1% a pixel": lambda level: 1 - 0.01 * level,
        "3% a pixel": lambda level: 1 - 0.03 * level,
        "6% a pixel": lambda level: 1 - 0.06 * level,
    },
    "bent": {
        "parabola": lambda level: 1 - 0.004 * level**2,
        "hyperbola": lambda level: 1 - 0.045 * (np.hypot(level, 3) - 3),
        "knee": lambda level: 1 - 0.06 * np.maximum(0, level - 3),
        "S": lambda level: 1 / (1 + (level / 5) ** 3),
        "levelling off": lambda level: np.exp(-level / 8),
    },
    "steep": {
        "to a fifth": lambda level: 0.2 + 0.8 * np.exp(-level / 3),
        "to nothing": lambda level: np.exp(-level / 1.5),
    },
    "flat": {
        "no loss": lambda level: np.ones_like(level),
        "4% in all": lambda level: 1 - 0.004 * level,
    },
}
AWKWARD_SHAPES: dict[str, Shape] = {
    "square root": lambda level: 1 - 0.08 * np.sqrt(level),
    "logarithm": lambda level: 1 - 0.1 * np.log1p(level),
    "cubic": lambda level: 1 - 0.0005 * level**3,
    "bell": lambda level: np.exp(-((level / 6) ** 2)),
    "rises first": lambda level: 1 + 0.02 * level - 0.006 * level**2,
    "quick and slow": lambda level: 0.85 - 0.02 * level + 0.15 * np.exp(-level / 0.7),
    "late cliff": lambda level: 1 - 0.5 / (1 + np.exp(-(level - 7) / 0.6)),
    "IoU of a 40 px box": lambda level: np.maximum(0, 2 / (1 + level / 20) ** 2 - 1),
}
# These played no part in choosing the method's constants.
UNSEEN_SHAPES: dict[str, Shape] = {
    "power 0.7": lambda level: 1 - 0.05 * level**0.7,
    "power 1.5": lambda level: 1 - 0.012 * level**1.5,
    "Gompertz": lambda level: np.exp(-0.02 * np.expm1(level / 2)),
    "reciprocal": lambda level: 1 / (1 + level / 6),
    "cosine": lambda level: 0.75 + 0.25 * np.cos(np.pi * level / 10),
    "two slopes": lambda level: 1 - 0.012 * level - 0.04 * np.maximum(0, level - 6),
}
LEVELS = {
    2: np.array([0.0, 10]),
    3: np.array([0.0, 5, 10]),
    4: np.array([0.0, 2, 5, 10]),
    5: np.array([0.0, 2, 4, 6, 10]),
    7: np.array([0.0, 1, 2, 3, 5, 7, 10]),
    11: np.arange(11.0),
}


@dataclass(frozen=True)
class Luck:
    """Standard deviations. Those of training are multiples of the seeds' spread."""

    run: float  # of each training alone, as a share of its AP
    seed: float  # of all levels of one seed, as a share of their AP
    slope: float  # of one seed's loss, as a share of it
    images: float  # of the test set, as a share of AP
    tail: float = 1000  # Student's degrees of freedom for a run's luck


LUCKS = {
    "each run's own": Luck(run=1, seed=0, slope=0, images=0.002),
    "long-tailed": Luck(run=0.7, seed=0, slope=0, images=0.01, tail=4),
    "mostly shared": Luck(run=0.3, seed=1, slope=2, images=0.002),
    "small test set": Luck(run=0.8, seed=0.6, slope=1, images=0.03),
}


@dataclass(frozen=True)
class Simulated:
    """N sweeps."""

    curve: Curve
    truth: Floats  # (L,) over all seeds and test sets
    on_these_images: Floats  # (N, L) over all seeds
    with_these_seeds: Floats  # (N, L) and on these images: only each run's own luck is left out


@dataclass(frozen=True)
class Setting:
    shape: Shape
    levels: Floats
    seeds: int
    spread: float
    luck: Luck

    def tolerance(self) -> float:
        """The true one, which is infinite if it lies past the highest level."""
        levels = np.linspace(0, HIGHEST, 20_001)
        lost = self.shape(levels) < KEEP * self.shape(levels[:1])
        return float(levels[lost.argmax() - 1]) if lost.any() else np.inf

    def trained(self, random: np.random.Generator, sweeps: int) -> Simulated:
        truth = CLEAN_AP * self.shape(self.levels)
        by_seed = self._with_seed_luck(truth, random.normal(size=(2, sweeps, self.seeds, 1)))
        effects = self._image_effects()
        by_images = random.normal(size=(sweeps, effects.shape[1])) @ effects.T
        values = by_seed + truth * self._run_luck(random, by_seed.shape) + by_images[:, None]
        curve = Curve(self.levels, values, effects @ effects.T)
        return Simulated(curve, truth, truth + by_images, by_seed.mean(axis=1) + by_images)

    def forecast(self, random: np.random.Generator, sweeps: int, *, anchored: bool) -> tuple[Curve, Curve]:
        """The forecast from each seed's clean run, which the highest level may anchor, and the unaided one."""
        seed_draws = random.normal(size=(2, sweeps, self.seeds, 1))
        clean_luck, anchor_luck = 1 + self._run_luck(random, seed_draws.shape)
        effects = self._image_effects()
        by_images = random.normal(size=(sweeps, 1, effects.shape[1])) @ effects.T
        factor = np.exp(FORECAST_SPREAD * random.normal(size=(sweeps, 1, 1)))

        mistaken = CLEAN_AP * self.shape(factor * self.levels)
        unaided = self._with_seed_luck(mistaken, seed_draws) * clean_luck + by_images
        values = unaided
        if anchored:
            trained = self._with_seed_luck(CLEAN_AP * self.shape(self.levels), seed_draws) * anchor_luck + by_images
            values = unaided + (trained - unaided)[..., -1:] * self.levels / HIGHEST
        return Curve(self.levels, values, effects @ effects.T), Curve(self.levels, unaided, effects @ effects.T)

    def _with_seed_luck(self, scores: Floats, draws: Floats) -> Floats:
        loss = scores[..., :1] - scores
        return scores + self.spread * (self.luck.seed * draws[0] * scores + self.luck.slope * draws[1] * loss)

    def _run_luck(self, random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return self.spread * self.luck.run * random.standard_t(self.luck.tail, shape)

    def _image_effects(self) -> Floats:
        """(L, L + 2) a test set may be easy, or hold objects that noise hurts more, or just suit one level."""
        scores = CLEAN_AP * self.shape(self.levels)
        return self.luck.images * np.column_stack([scores, 2 * (scores[0] - scores), np.diag(0.3 * scores)])
