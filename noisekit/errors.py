"""Failures that noisekit can explain. Each has the exit status that the command line gives it."""

import difflib
from collections.abc import Iterable


class NoisekitError(Exception):
    """A failure that may pass, such as a store that cannot be reached."""

    exit_status = 1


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


def require_format(found: int, newest: int, where: object) -> None:
    if found > newest:
        raise InputError(f"{where} is in format {found}, and this noisekit reads up to {newest}. Upgrade noisekit.")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The mend for a name that is not one of `known`."""
    names = list(known)
    by_fold = {name.casefold(): name for name in names}
    if near := difflib.get_close_matches(word.casefold(), by_fold, n=1):
        return f"Did you mean {by_fold[near[0]]!r}?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"
