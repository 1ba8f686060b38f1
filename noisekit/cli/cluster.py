"""Commands on a Kubernetes cluster."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from noisekit import __version__, api
from noisekit.api.options import Argument, Force, Json, Option
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command
from noisekit.cli.operating import print_status
from noisekit.errors import IncompleteError, InputError

app = typer.Typer()


@command(app, api.submit)
def submit(
    options: Options,
    wait: Annotated[bool, Option("Wait for the workflow, and fail if it does.")] = False,
    timeout: Annotated[float | None, Option("Stop waiting after this long.", "SECONDS", min=0)] = None,
    as_json: AsJson = False,
) -> None:
    from noisekit.cli.progress import Display

    progress = Display()
    submission = api.submit(**options, progress=progress)
    if not as_json:
        _print_submission(submission, "Submitted")
    ended = None
    if submission["name"] and (wait or timeout is not None):
        place = {"namespace": options["namespace"], "context": options["context"]}
        ended = api.wait(submission["name"], timeout=timeout, progress=progress, **place)
    output.show(submission | {"status": ended}, as_json, lambda _: print_status(ended) if ended else None)
    if ended and ended["phase"] != "Succeeded":
        raise IncompleteError(f"{ended['workflow']} did not succeed. Submitting again runs only what is missing.")


@command(app, api.schedule)
def schedule(
    options: Options,
    remove: Annotated[bool, Option("End the schedule. A rerun under way finishes.")] = False,
    as_json: AsJson = False,
) -> None:
    from noisekit.cli.progress import Display

    if remove:
        if options["dry_run"]:
            raise InputError("Give --remove or --dry-run, not both.")
        api.unschedule(options["sweep"], namespace=options["namespace"], context=options["context"])
        output.say("The schedule is removed.")
        return
    submission = api.schedule(**options, progress=Display())
    promise = "At '{cron}' ({timezone}), each rerun trains one more seed of every level, up to {max_seeds} seeds."
    output.say(promise.format(**options))
    output.show(submission, as_json, lambda submission: _print_submission(submission, "Scheduled"))


@command(app, api.logs)
def logs(options: Options) -> None:
    for title, line in api.logs(**options):
        print(output.printable(f"{title} | {line}"), flush=True)


@command(app)
def render(
    settings: Annotated[Path, Argument(metavar="CLUSTER.yaml")],
    out: Annotated[Path | None, Argument("Without it, print the image's name.", "[DIR]")] = None,
    tag: Annotated[str, Option("The image's tag, unless the settings give one.")] = __version__,
    overrides: Annotated[Iterable[str], Option("Change a setting.", "KEY=VALUE", ("--set",), repeats=True)] = (),
    platform: Annotated[bool, Option("Print the platform to build the image for, and nothing else.")] = False,
    force: Force = False,
) -> None:
    """Write the WorkflowTemplate for a cluster's settings, as a kustomize component."""
    from noisekit.outputs import Outputs
    from noisekit.pipelines.settings import load_settings

    loaded = load_settings(settings, overrides).with_tag(tag)
    if platform:
        print(loaded.platform)
        return
    if out is None:
        print(loaded.image)
        return
    from noisekit.pipelines.render import is_rendered, render

    outputs = Outputs(settings, force=force)
    manifests = render(loaded)
    for name in manifests:
        outputs.check_file(out / name, is_rendered)
    for name, text in manifests.items():
        with outputs.file(out / name, is_rendered) as file:
            file.write(text.encode())


def _print_submission(submission: Json, verb: str) -> None:
    """A dry run has no name, and shows what it would have made."""
    if submission["name"]:
        print(f"{verb} {submission['name']}: {submission['url']}", flush=True)
        return
    from noisekit.pipelines.render import to_yaml

    print(to_yaml(submission["manifest"]), end="")
