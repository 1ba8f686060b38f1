"""YAML files that people type, read into pydantic models, with errors that name the key."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from noisekit.errors import InputError, suggestion
from noisekit.files import read_input

MAX_BYTES = 2**20
MAX_VALUES = 100_000  # once aliases are written out


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, so `no` and `007` can be names, and `1e-3` a number."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _require_few_values(node)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _require_few_values(root: yaml.Node) -> None:
    """Aliases of aliases can stand for more values than memory holds."""
    waiting = [root]
    seen = 0
    while waiting:
        seen += 1
        if seen > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"there are over {MAX_VALUES:,} values, with aliases written out")
        node = waiting.pop()
        if isinstance(node, yaml.MappingNode):
            waiting.extend(chain.from_iterable(node.value))
        elif isinstance(node, yaml.SequenceNode):
            waiting.extend(node.value)


def _likely_mend(problem: str, text: bytes | str) -> str:
    mend = ""
    if "escape" in problem or "hexadecimal" in problem:
        mend = " Write paths with forward slashes, or in single quotes."
    elif "'\\t'" in problem:
        mend = " Indent with spaces, not tabs."
    data = text if isinstance(text, bytes) else text.encode()
    if "\N{NO-BREAK SPACE}".encode() in data:
        mend += " The file has no-break spaces, as text from a web page often does. Type plain ones."
    return mend


def parse(text: bytes | str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}:" if error.problem_mark else ""
        problem = str(error.problem)
        raise InputError(f"{where}:{line} {problem}.{_likely_mend(problem, text)}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{where}: this is not YAML in UTF-8 ({str(error).splitlines()[0]}).") from None


def read(path: Path) -> dict[str, Any]:
    document = parse(read_input(path, MAX_BYTES), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected lines of `key: value`, with a space after each colon.")
    return document


def override(document: dict[str, Any], assignments: Iterable[str]) -> None:
    """Apply `dotted.key=VALUE` assignments in place. A name that gains a key becomes {name: ..., key: ...}."""
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        if not equals or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", path.strip()):
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as recipe.iterations=500.")
        *parents, last = path.strip().split(".")
        node = document
        for key in parents:
            node[key] = _as_mapping(node.get(key))
            node = node[key]
        node[last] = parse(value, f"--set {assignment}")


def _as_mapping(value: Any) -> dict[str, Any]:
    """Always a new one, since an alias may share the old."""
    if value is None:
        return {}
    return dict(value) if isinstance(value, dict) else {"name": value}


def validate[Model: BaseModel](model: type[Model], document: dict[str, Any], where: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise InputError("\n".join(f"{where}: {_explain(model, fault)}" for fault in error.errors())) from None


def _explain(model: type[BaseModel], fault: Any) -> str:
    place = fault["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")
    if fault["type"] == "extra_forbidden":
        return f"{key}: unknown key. {suggestion(str(place[-1]), _keys_at(model, place[:-1]))}"
    if fault["type"] == "missing":
        return f"{key}: this key is required."
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    given = f", but it is {fault['input']!r:.60}" if isinstance(fault["input"], str) else ""
    expected = re.sub(r",? (unable to parse|or instance of) .*", "", fault["msg"])
    expected = expected.replace("Input", "this", 1).replace("tuple", "list")
    return f"{key}: {expected}{given}."


def _keys_at(model: Any, place: tuple[str, ...]) -> list[str]:
    for key in place:
        annotation = model.model_fields[key].annotation
        model = next(kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields"))
    return list(model.model_fields)
