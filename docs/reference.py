"""Write reference.md from the commands' help and the API's docstrings. Run it with `make reference`."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import typer.main

import aghe
from aghe.cli.main import app
from aghe.compose.embedded import Embedding

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """\
# Reference

The [commands](#commands) and the [Python API](#python). `make reference` writes this page from the code, so edit the
help texts and docstrings instead. [Recipes](recipes.md) has the keys, and [Serving](serving.md) the HTTP routes."""
STATUSES = "Results go to stdout and notes to stderr. A mistake in the input ends in one message and exit status 2."
RESULTS = "[Python API](api.md) has examples. [results.py](../aghe/results.py) lists the keys of the returned dicts."


def reference() -> str:
    """The whole page."""
    blocks = [INTRODUCTION, "## Commands", STATUSES, *commands(), "## Python", RESULTS, *python_api()]
    return "\n\n".join(block for block in blocks if block) + "\n"


def commands() -> Iterator[str]:
    by_name = dict(sorted(typer.main.get_command(app).commands.items()))
    yield table("Command", {f"[{name}](#aghe-{name})": command.help for name, command in by_name.items()})

    shared = [parameter for parameter in by_name["run"].params if is_shared(parameter)]
    without = [f"`{name}`" for name, command in by_name.items() if not any(map(is_shared, command.params))]
    yield "### Shared options"
    yield f"Every command takes these, except {' and '.join(without)}."
    yield options(shared)

    for name, command in by_name.items():
        yield f"### aghe {name}"
        yield command.help
        yield options(parameter for parameter in command.params if not is_shared(parameter))


def is_shared(parameter: Any) -> bool:
    return parameter.rich_help_panel == "Shared options"


def options(parameters: Iterable[Any]) -> str:
    return table("Option", {f"`{usage(parameter)}`": explanation(parameter) for parameter in parameters})


def usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def explanation(parameter: Any) -> str:
    sentences = [parameter.help]
    if parameter.show_default and parameter.default:
        sentences.append(f"Default: {parameter.default}.")
    if parameter.envvar:
        sentences.append(f"Also read from `{parameter.envvar}`.")
    return " ".join(sentences)


def python_api() -> Iterator[str]:
    public = {f"aghe.{name}": getattr(aghe, name) for name in aghe.__all__} | {"Embedding": Embedding}
    for name in sorted(public, key=lambda name: name != "aghe.Project"):
        yield f"### {name}"
        if inspect.isclass(public[name]):
            yield from describe_class(public[name])
        else:
            yield from describe_function(public[name])


def describe_class(described: type) -> Iterator[str]:
    # A class that users construct explains its arguments. The others come from a method.
    if split_docstring(described)[1]:
        yield signature(described)
    yield from docstring(described)
    for name in documented_members(described):
        yield f"#### {described.__name__}.{name}"
        member = getattr(described, name)
        yield from docstring(member) if isinstance(member, property) else describe_function(member)


def documented_members(described: type) -> list[str]:
    """The public methods and properties that aghe defines, in the order of the source."""
    if described is aghe.Runtime:
        return []  # Users only construct it.
    ours = [base for base in described.__mro__ if base.__module__.startswith("aghe.")]
    members = {name: member for base in ours for name, member in vars(base).items() if not name.startswith("_")}
    return [name for name, member in members.items() if inspect.isroutine(member) or isinstance(member, property)]


def describe_function(function: Callable[..., Any]) -> Iterator[str]:
    yield signature(function)
    yield from docstring(function)


def signature(function: Callable[..., Any]) -> str:
    """Names and defaults. Annotations are left out, as each version of Python prints them differently."""
    parameters = inspect.signature(function).parameters
    bare = [plain(parameter) for name, parameter in parameters.items() if name != "self"]
    return f"`{function.__name__}{inspect.Signature(bare)}`".replace("<factory>", "...")


def plain(parameter: inspect.Parameter) -> inspect.Parameter:
    default = str(parameter.default) if isinstance(parameter.default, Path) else parameter.default
    return parameter.replace(annotation=parameter.empty, default=default)


def docstring(described: Any) -> Iterator[str]:
    prose, arguments = split_docstring(described)
    yield prose
    yield table("Argument", {f"`{name}`": meaning for name, meaning in arguments.items()})


def split_docstring(described: Any) -> tuple[str, dict[str, str]]:
    """The prose, and the meaning of each name under "Args:" or "Attributes:"."""
    prose, *section = re.split(r"\n+(?:Args|Attributes):\n", inspect.getdoc(described) or "")
    entries = re.findall(r"(?m)^ {4}(\w+): (.*(?:\n {8}.*)*)", "".join(section))
    return prose, {name: " ".join(meaning.split()) for name, meaning in entries}


def table(heading: str, meanings: dict[str, str]) -> str:
    rows = [f"| {name} | {escaped(meaning)} |" for name, meaning in meanings.items()]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *rows]) if rows else ""


def escaped(cell: str) -> str:
    return cell.replace("|", "\\|").replace("<", "&lt;")


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
