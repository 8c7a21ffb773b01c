"""Numba compilation with a cache that cannot go stale."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding  # type: ignore[import-untyped]
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime.nrt import rtsys

# Besides the files that compile something, these folders hold constants that compiled code takes in.
_DECLARING = ("schema", "engine", "bundle")


@cache
def _cache_folder() -> str:
    """Return where compiled code is kept, or nothing if no folder of ours can be written to."""
    # Numba checks only the file of the function called, not those of the code and constants compiled into it.
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if path.relative_to(package).parts[0] in _DECLARING or b"models.jit" in source or b"numba" in source:
            digest.update(source)
    # A cache is code, so a temporary folder that others can write to will not do.
    for base in filter(
        None, (os.environ.get("NUMBA_CACHE_DIR"), f"{package}/__pycache__", "~/.cache/stopout")
    ):
        with suppress(OSError, RuntimeError):
            folder = Path(base).expanduser() / digest.hexdigest()[:16]
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return str(folder)
    return ""


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        config: Any = numba.config
        usual, config.CACHE_DIR = config.CACHE_DIR, _cache_folder()
        try:
            super().__init__(function)  # type: ignore[no-untyped-call]
        finally:
            config.CACHE_DIR = usual

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that compiling needs, SciPy too. Loading needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)  # type: ignore[no-untyped-call]


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function that Python calls."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if _cache_folder():
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def in_place[Function: Callable[..., Any]](function: Function) -> Function:
    """Do as `compiled` for a function that allocates nothing. It then need not count references."""
    return compiled(function, _nrt=False)


class _OnlyForLinking(JITCodeLibrary):
    """Numba would optimise each function and make machine code of it, and then again in every caller."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        library: Any = self
        # Numba writes to a variable of each function that it has compiled, so those must exist.
        variables = (str(each) for each in library._final_module.global_variables if "NumbaEnv" in each.name)
        library._codegen._add_module(binding.parse_assembly("\n".join(variables)))
        library._finalize_specific()
        library._finalized = True


class _InnerCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _OnlyForLinking(target.codegen(), "inner")  # type: ignore[no-untyped-call]
        super().__init__(typing, target, library, *rest)  # type: ignore[no-untyped-call]


def inner[Function: Callable[..., Any]](function: Function, *, inlined: bool = True) -> Function:
    """Compile a function that only compiled code calls, and that allocates nothing.

    It gets no Python wrapper and counts no references. It is inlined, since passing it a tuple of arrays
    would take longer than most of these functions do.
    """
    options: dict[str, Any] = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "forceinline": inlined,
        "pipeline_class": _InnerCompiler,
    }
    dispatcher: Any = numba.njit(error_model="numpy", **options)(function)
    template = dispatcher.get_call_template

    def for_any_integer(arguments: Any, keywords: Any) -> Any:
        # Numba would compile a copy for each constant and each width of integer that is passed.
        small = [isinstance(kind, types.Integer) and kind != types.uint64 for kind in arguments]
        return template(
            [types.int64 if s else kind for s, kind in zip(small, arguments, strict=True)], keywords
        )

    dispatcher.get_call_template = for_any_integer
    return cast(Function, dispatcher)


def seldom[Function: Callable[..., Any]](function: Function) -> Function:
    """Do as `inner` for a large function that few events need. Inlining it would only slow compiling."""
    return inner(function, inlined=False)


def in_turn(statements: Iterable[tuple[str, Callable[..., Any]]], arguments: str) -> Callable[..., None]:
    """Compile one function from many. In each statement, `{}` stands for the function that comes with it.

    Numba cannot loop over functions, so the calls are spelled out.
    """
    lines, functions = [f"def all_in_turn({arguments}):"], dict[str, Any]()
    for index, (statement, function) in enumerate(statements):
        functions[f"f{index}"] = inner(function)
        lines.append("    " + statement.format(f"f{index}"))
    exec("\n".join(lines), functions)
    return cast(Callable[..., None], inner(functions["all_in_turn"]))
