"""Flags that several verbs share."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def json_option(about: str) -> object:
    # Typer would name the variable after the parameter, `as_json`.
    return typer.Option("--json", envvar="STOPOUT_JSON", show_envvar=False, help=about)


def file_option(about: str) -> object:
    return typer.Option(metavar="FILE", help=about, exists=True, dir_okay=False)


def read_password(file: Path | None, variable: str) -> str | None:
    """A password is never a flag's value, since every user of the machine could see that."""
    return file.read_text("utf-8-sig", "replace").rstrip("\r\n") if file else os.environ.get(variable)


Json = Annotated[bool, json_option("Print the result as one JSON object.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Horizon = Annotated[
    int | None,
    typer.Option(min=1, max=10**6, metavar="K", help="Predict leaving within the next K submissions."),
]
IDLE_MINUTES = typer.Option(min=1, max=7 * 24 * 60, help="A session that is quiet for longer is abandoned.")
AlertRate = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Of sessions to alert. By default the dropout rate, at most 0.1."),
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a verb take a dataclass of flags as one parameter; Typer sees the dataclass's fields."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [p for p in parameters if p.name not in groups]
    flat += [p for group in members.values() for p in group.values()]

    @functools.wraps(command)
    def call(**flags: Any) -> None:
        built = {name: groups[name](**{key: flags.pop(key) for key in members[name]}) for name in groups}
        command(**flags, **built)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    call.__dict__["__signature__"] = signature
    call.__annotations__ = {p.name: p.annotation for p in flat}
    return call
