"""How much of this machine a command may use, by its affinity, its container's limits and the user's own word."""

import os

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def memory_bytes() -> int:
    from distributed.system import memory_limit

    return memory_limit()


def asked_threads() -> int | None:
    """The threads for each process that OMP_NUM_THREADS asks for. In a list, the first is the outermost level's."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) > 0 else None
