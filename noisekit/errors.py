"""Failures that noisekit can explain. Each has the exit status that the command line gives it."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path

MAX_CHOICES = 20  # that a message lists


class NoisekitError(Exception):
    """A failure that may pass, such as a store that cannot be reached."""

    exit_status = 1


class GpuMemoryError(NoisekitError):
    """A GPU had too little free memory. It may pass, since other runs may share that GPU."""


class BadDeviceError(NoisekitError):
    """A scheduler gave a run a GPU that it cannot use. That is the machine's fault, and another may do better."""


class InputError(NoisekitError):
    """The user's input is wrong, so a retry cannot help."""

    exit_status = 2


class DivergedError(NoisekitError):
    """Training produced a number that is not finite. The same seed would do so again."""

    exit_status = 3


class IncompleteError(NoisekitError):
    """Work is left undone that another try, as things stand, would not finish."""

    exit_status = 4


class StoppedError(NoisekitError):
    """A run was asked to stop, and has saved its place."""

    exit_status = 75


def describe(error: BaseException) -> str:
    """One line. For an error that noisekit did not expect, that is its type, and where it arose."""
    if isinstance(error, NoisekitError):
        return str(error)
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    if not frames:
        return text
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parent)]
    caller = f", called from {_place(ours[-1])}" if ours and ours[-1] is not frames[-1] else ""
    return f"{text} (in {_place(frames[-1])}{caller})"


def _place(frame: traceback.FrameSummary) -> str:
    """A report may be passed on, so a file is named from its package down, without the user's own folders."""
    path = Path(frame.filename)
    packages = [folder for folder in path.parents if (folder / "__init__.py").is_file()]
    name = path.relative_to(packages[-1].parent).as_posix() if packages else path.name
    return f"{frame.name} at {name}:{frame.lineno}"


def require_format(version: int, newest: int, where: object) -> None:
    if version > newest:
        raise InputError(f"{where} is in format {version}, and this noisekit reads up to {newest}. Upgrade noisekit.")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The mend for a name that is not one of `known`."""
    names = list(known)
    by_fold = {name.casefold(): name for name in names}
    if near := difflib.get_close_matches(word.casefold(), by_fold, n=1):
        return f"Did you mean {by_fold[near[0]]!r}?"
    listed = ", ".join(names[:MAX_CHOICES])
    ending = ", ..." if len(names) > MAX_CHOICES else "."
    return f"Choose from: {listed}{ending}"
