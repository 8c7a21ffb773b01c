"""Gathers the verbs, and turns a user's mistake into one line."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys
from typing import Annotated, Any, NoReturn

import typer

from models.errors import StopoutError
from stopout import commands
from stopout.flags.common import with_groups
from stopout.signals import unwind_on_signals


def build() -> typer.Typer:
    app = typer.Typer(
        help="Warn a learning platform, while the learner is still there, that a session will be abandoned.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}").command
        settings: dict[str, Any] = {"max_content_width": 110}
        # Not the demo: where STOPOUT_BROKER names a live cluster, it must still bring its own.
        if {"kafka", "broker"} & command.__annotations__.keys() and found.name != "demo":
            settings["auto_envvar_prefix"] = "STOPOUT"
        app.command(found.name, context_settings=settings)(with_groups(command))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stopout {version('stopout')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    received = unwind_on_signals()
    # The libraries bring many objects and no garbage. Searching them would take a quarter of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # No verb multiplies matrices on several threads, and OpenBLAS's spin from the moment that it is loaded.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = build()(sys.argv[1:] or ["--help"], prog_name="stopout", standalone_mode=False)
        sys.exit(128 + received[0] if status and received else status or 0)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except StopoutError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except ModuleNotFoundError as error:
        remedy = "In a container, use the full image. Elsewhere, install Stopout again with pip"
        _fail(f"{sys.argv[1]} needs {error.name}, which is not installed. {remedy}", 1)


def _fail(cause: str, status: int) -> NoReturn:
    from stopout.terminal import printable

    print(f"stopout: {printable(cause)}", file=sys.stderr)
    sys.exit(status)
