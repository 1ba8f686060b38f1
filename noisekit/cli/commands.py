"""Commands, built from the signatures of the verbs in `noisekit.api`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Optional, get_args, get_origin

import typer

from noisekit.api.options import Argument, Location, Option

Options = dict[str, Any]  # a verb's arguments, by name
AsJson = Annotated[bool, Option("Print one JSON document, and nothing else, on stdout.", flags=("--json",))]
Function = Callable[..., Any]


def _option_of(parameter: inspect.Parameter) -> Option | None:
    """A parameter without one is for Python alone."""
    if get_origin(parameter.annotation) is not Annotated:
        return None
    return get_args(parameter.annotation)[1]


def _typed_as(parameter: inspect.Parameter, option: Option) -> Any:
    """The type that typer is to read."""
    declared = get_args(parameter.annotation)[0]
    if option.repeats:
        return Optional[list[str]]  # noqa: UP045
    if option.parse or declared == Location:
        return str
    return str | None if declared == Location | None else declared


def _for_typer(parameter: inspect.Parameter, option: Option) -> inspect.Parameter:
    flags = option.flags
    if parameter.default is False and not flags:  # or typer would add a --no-... form
        flags = ("--" + parameter.name.replace("_", "-"),)
    settings: Options = {"help": option.help, "metavar": option.metavar, "min": option.min, "max": option.max}
    info = typer.Argument(**settings) if isinstance(option, Argument) else typer.Option(*flags, **settings)
    is_optional_list = option.repeats and parameter.default is not parameter.empty
    return parameter.replace(
        kind=parameter.KEYWORD_ONLY,
        annotation=Annotated[_typed_as(parameter, option), info],
        default=None if is_optional_list else parameter.default,
    )


def _parsed(value: Any, option: Option) -> Any:
    if option.repeats:
        value = value or []
    return option.parse(value) if option.parse else value


def _declared(function: Function | None) -> dict[str, tuple[inspect.Parameter, Option]]:
    parameters = inspect.signature(function).parameters.values() if function else ()
    declared = {}
    for parameter in parameters:
        if option := _option_of(parameter):
            declared[parameter.name] = (parameter, option)
    return declared


def command(app: typer.Typer, verb: Function | None = None, *, hidden: bool = False) -> Callable[[Function], Function]:
    """Make a function into a command of its name.

    The command takes the verb's options, which the function gets as one dict, and then the function's own. Its help is
    the first paragraph of the verb's docstring, or without a verb of the function's.
    """

    def register(handler: Function) -> Function:
        of_verb = _declared(verb)
        declared = of_verb | _declared(handler)

        def run(**given: Any) -> None:
            values = {name: _parsed(given[name], option) for name, (_, option) in declared.items()}
            if verb:
                options = {name: values.pop(name) for name in of_verb}
                handler(options, **values)
            else:
                handler(**values)

        parameters = [_for_typer(parameter, option) for parameter, option in declared.values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        summary = (inspect.getdoc(verb or handler) or "").partition("\n\n")[0]
        app.command(handler.__name__.rstrip("_"), help=summary, hidden=hidden)(run)
        return handler

    return register
