"""Numba's compiler, with its cache wherever there is a place to write one."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit(cache=True, **options)`, which also works on a read-only file system."""

    def compile_(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the package's folder nor HOME is writable.
            return cast(Function, numba.njit(**options)(function))

    return compile_
