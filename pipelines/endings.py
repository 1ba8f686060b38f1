"""Why a pod ended, from the message that Argo has for it, and whether another should follow."""

import json

from noisekit.errors import DivergedError, IncompleteError, InputError, StoppedError

STARTED = "noisekit had started"  # each step's termination message, which Kubernetes adds to the pod's own
FINAL_STATUSES = [str(error.exit_status) for error in (InputError, DivergedError, IncompleteError)]
SIGNALLED_STATUSES = [str(StoppedError.exit_status), "137", "143"]  # an eviction's message replaces STARTED
FALSE_STARTS = 5
FULL_DISK = ("ephemeral", "DiskPressure", "EmptyDir")
FULL_MEMORY = ("OOMKilled", "low on resource: memory")


def retry_expression() -> str:
    """Once noisekit has started, it can tell when to give up. Pods that fail before that end at the next fifth one.

    Argo counts only all of a step's pods, and a run may have outlived many spot machines before one false start.
    """
    reasons = [
        f"lastRetry.message contains {json.dumps(STARTED)}",
        f"lastRetry.exitCode in {json.dumps(SIGNALLED_STATUSES)}",
        'lastRetry.message matches "pod deleted|node shutdown"',
        f"(asInt(retries) + 1) % {FALSE_STARTS} != 0",
    ]
    return f"lastRetry.exitCode not in {json.dumps(FINAL_STATUSES)} && ({' || '.join(reasons)})"


def plain(message: str) -> str:
    return message.replace(f": {STARTED}", "").strip()


def shortage(message: str) -> str | None:
    """What to tell the user, if the pod was ended for want of disk or memory."""
    said = plain(message).rstrip(".")
    if any(words in message for words in FULL_DISK):
        return f"The node's disk was full ({said}). Give the nodes larger disks; `noisekit estimate` says how large."
    if any(words in message for words in FULL_MEMORY):
        return f"Memory ran out ({said}). Raise `memory`, or `cpu_step_memory` for a step that does not train."
    return None


def false_start(message: str) -> str | None:
    """What to tell the user, if one of the pod's containers failed before noisekit had started."""
    if STARTED in message or "(exit code" not in message:
        return None
    return f"Its pod failed before noisekit started ({message}). Check the image, and see `noisekit logs`."
