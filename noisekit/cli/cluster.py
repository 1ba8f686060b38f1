"""Commands on a Kubernetes cluster."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from noisekit import __version__, api
from noisekit.cli import output
from noisekit.cli.options import (
    ContextOption,
    DryRunOption,
    ForceOption,
    JsonOption,
    NamespaceOption,
    SetOption,
    SweepArgument,
)
from noisekit.errors import IncompleteError, InputError
from noisekit.sweep import MAX_SEEDS

if TYPE_CHECKING:
    from noisekit.pipelines.status import Status
    from noisekit.pipelines.submit import Submission

app = typer.Typer()


def _announce(submission: Submission) -> None:
    preview = submission["preview"]
    size = f"{submission['runs']} runs, on {submission['training_images']:,} training images."
    for line in [*(preview["findings"] if preview else ()), output.describe(preview) if preview else size]:
        output.say(line)
    for notice in submission["notices"]:
        output.say(f"Notice: {notice}")


def _print_submission(submission: Submission, verb: str) -> None:
    if submission["name"]:
        print(f"{verb} {submission['name']}: {submission['url']}", flush=True)
    else:
        from noisekit.pipelines.render import to_yaml

        print(to_yaml(submission["manifest"]), end="")


def _print_status(status: Status) -> None:
    print(output.printable(f"{status['workflow']}: {status['phase']}. {status['detail']}".strip()))
    rows = [
        (
            each["step"],
            each["phase"]
            + (f" {each['percent']}%" if each["phase"] == "Running" and each["percent"] is not None else ""),
            each["attempts"],
            each["box_ap"],
            each["mask_ap"],
            each["detail"],
        )
        for each in status["steps"]
    ]
    output.print_table(("step", "phase", "attempts", "box AP", "mask AP", ""), rows)
    if status["schedule"]:
        print(f"Scheduled: {status['schedule']}")
    print(status["url"])


@app.command()
def submit(
    sweep: SweepArgument,
    overrides: SetOption = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the workflow, and fail if it does.")] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Stop waiting after this long.")
    ] = None,
    dry_run: DryRunOption = False,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a sweep on the cluster, a pod for each level and seed."""
    submission = api.submit(sweep, overrides=overrides or (), namespace=namespace, context=context, dry_run=dry_run)
    _announce(submission)
    if not as_json:
        _print_submission(submission, "Submitted")
    ended = None
    said: dict[str, str] = {}

    def observe(status: Status) -> None:
        for each in status["steps"]:
            if said.get(each["step"]) != (line := f"{each['step']}: {each['phase']}. {each['detail']}".strip()):
                said[each["step"]] = line
                output.say(line)

    if (wait or timeout is not None) and submission["name"]:
        ended = api.wait(submission["name"], timeout=timeout, observe=observe, namespace=namespace, context=context)
    if as_json:
        output.print_json({**submission, "status": ended})
    elif ended:
        _print_status(ended)
    if ended and ended["phase"] != "Succeeded":
        raise IncompleteError(f"{ended['workflow']} failed. Submitting again runs only what is missing.")


@app.command()
def schedule(
    sweep: SweepArgument,
    cron: Annotated[str, typer.Option(help="Minute, hour, day, month and weekday.")] = "0 2 * * 6",
    timezone: str = "UTC",
    max_seeds: Annotated[int, typer.Option(help="Stop adding seeds at this many.")] = MAX_SEEDS,
    remove: Annotated[bool, typer.Option("--remove", help="End the schedule. A rerun under way finishes.")] = False,
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rerun a sweep on a schedule, with one more seed each time."""
    if remove:
        if dry_run:
            raise InputError("Give --remove or --dry-run, not both.")
        api.unschedule(sweep, namespace=namespace, context=context)
        output.say("The schedule is removed.")
        return
    submission = api.schedule(
        sweep,
        cron,
        timezone=timezone,
        max_seeds=max_seeds,
        overrides=overrides or (),
        namespace=namespace,
        context=context,
        dry_run=dry_run,
    )
    _announce(submission)
    output.say(f"At '{cron}' ({timezone}), each rerun trains one more seed of every level, up to {max_seeds} seeds.")
    if as_json:
        output.print_json(submission)
    else:
        _print_submission(submission, "Scheduled")


@app.command()
def status(
    sweep: SweepArgument, namespace: NamespaceOption = None, context: ContextOption = None, as_json: JsonOption = False
) -> None:
    """Show each step of a sweep's latest workflow, and why a pod waits."""
    (output.print_json if as_json else _print_status)(api.status(sweep, namespace=namespace, context=context))


@app.command()
def logs(
    sweep: SweepArgument,
    step: Annotated[str | None, typer.Option(help="Only this step, such as plan, radial-3 or radial-3-seed-1.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the workflow ends.")] = False,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Print the logs of a sweep's latest workflow."""
    for title, line in api.logs(sweep, step=step, follow=follow, namespace=namespace, context=context):
        print(output.printable(f"{title} | {line}"), flush=True)


@app.command()
def render(
    settings: Annotated[Path, typer.Argument(metavar="CLUSTER.yaml")],
    out: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Without it, print the image's name.")] = None,
    tag: Annotated[str, typer.Option(help="The image's tag, unless the settings give one.")] = __version__,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    force: ForceOption = False,
) -> None:
    """Write the WorkflowTemplate for a cluster's settings, as a kustomize component."""
    from noisekit.outputs import Outputs
    from noisekit.pipelines.settings import load_settings

    loaded = load_settings(settings, overrides or ()).with_tag(tag)
    if out is None:
        print(loaded.image)
        return
    from noisekit.pipelines import render as manifests

    outputs = Outputs(settings, force=force)
    files = manifests.render(loaded)
    for name in files:
        outputs.check_file(out / name, manifests.is_rendered)
    for name, text in files.items():
        with outputs.file(out / name, manifests.is_rendered) as file:
            file.write(text.encode())
