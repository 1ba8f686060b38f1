"""The command that builds the papers' datasets."""

import typer

from noisekit import api
from noisekit.api.options import Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command

app = typer.Typer()


@command(app, api.data)
def data(options: Options, as_json: AsJson = False) -> None:
    from noisekit.cli.progress import Display

    def print_workflow(submitted: Json) -> None:
        print(f"Submitted {submitted['workflow']}: {submitted['url']}")
        print(f"Follow it with: noisekit status {options['name']}")

    with Display() as progress:
        result = api.data(**options, progress=progress)
    output.show(result, as_json, print_workflow if options["pod"] else print_dataset)


def describe_dataset(built: Json) -> str:
    sizes = ", ".join(f"{count:,} {split}" for split, count in built["images"].items())
    return f"{built['name']} is in {built['store']}: {sizes} images, with {sum(built['objects'].values()):,} objects."


def print_dataset(built: Json) -> None:
    output.print_lines([*built["findings"], describe_dataset(built)])
