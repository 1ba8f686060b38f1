import numpy as np
import pytest

from noisekit.trainers import cadence

PAPER = 363e6  # bytes in a checkpoint
DAY = 24 * 3600


def test_no_other_interval_wastes_less():
    """A day's waste is what its checkpoints cost, and half an interval for the one machine that is lost."""
    intervals = np.arange(600, 20_000)
    waste = DAY / intervals * (2 + 0.363 * 160) + intervals / 2
    assert cadence.interval(PAPER, 2, DAY, is_sent=True) == pytest.approx(intervals[waste.argmin()], abs=1)


def test_a_young_attempt_and_a_local_disk_save_every_ten_minutes():
    assert cadence.interval(PAPER, 2, 30, is_sent=True) == cadence.interval(PAPER, 2, DAY, is_sent=False) == 600


def test_a_long_training_sends_under_a_fifth_of_what_every_ten_minutes_would():
    assert cadence.count(2500, PAPER, 2, is_sent=True) == 3  # after 10, 20 and 40 minutes
    assert 5 * cadence.count(5 * DAY, PAPER, 2, is_sent=True) < cadence.count(5 * DAY, PAPER, 2, is_sent=False) == 719
