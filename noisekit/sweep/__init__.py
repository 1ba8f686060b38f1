"""A sweep, from its file to its report.

    sweep file -> plan -> execute, once for each level and seed -> aggregate

The three steps talk only through the store, so a laptop's process pool and a cluster call the same code.
"""

MAX_SEEDS = 5  # for scheduled reruns, by default
ESTIMATES = "estimates"  # the folder of a store that holds plans while they are timed
