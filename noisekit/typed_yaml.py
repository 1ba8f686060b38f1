"""YAML files that people type, read into pydantic models, with errors that name the key."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from noisekit.errors import InputError, suggestion
from noisekit.files import read_input

MAX_BYTES = 2**20
MAX_VALUES = 100_000  # once aliases are written out

Model = TypeVar("Model", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, so `no` and `007` can be names, and `1e-3` a number."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        waiting, seen = [node], 0
        while waiting:
            if (seen := seen + 1) > MAX_VALUES:
                raise yaml.MarkedYAMLError(problem=f"there are over {MAX_VALUES:,} values, with aliases written out")
            if isinstance(each := waiting.pop(), yaml.CollectionNode):
                waiting += chain(*each.value) if isinstance(each, yaml.MappingNode) else each.value
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse(text: bytes | str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}:" if error.problem_mark else ""
        problem = str(error.problem)
        mend = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        if "escape" in problem or "hexadecimal" in problem:
            mend = " Write paths with forward slashes, or in single quotes."
        if "\xa0".encode() in (text if isinstance(text, bytes) else text.encode()):
            mend += " The file has no-break spaces, as text from a web page often does. Type plain ones."
        raise InputError(f"{where}:{line} {problem}.{mend}") from None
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
            child = node.get(key)
            node[key] = dict(child) if isinstance(child, dict) else {} if child is None else {"name": child}
            node = node[key]
        node[last] = parse(value, f"--set {assignment}")


def validate(model: type[Model], document: dict[str, Any], where: str) -> Model:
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
    return f"{key}: {expected.replace('Input', 'this', 1).replace('tuple', 'list')}{given}."


def _keys_at(model: Any, place: tuple[str, ...]) -> list[str]:
    for key in place:
        annotation = model.model_fields[key].annotation
        model = next(kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields"))
    return list(model.model_fields)
