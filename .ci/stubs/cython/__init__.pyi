# What the kernels use of Cython, as mypy should see it: decorators that change nothing.
# `cimports` does the same for the modules that they import at compile time.

import dataclasses as dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, overload
from typing import final as final

_T = TypeVar("_T")

class _Directive(AbstractContextManager[None, None]):
    def __call__(self, function: _T) -> _T: ...
    def __exit__(self, *_: object) -> None: ...

ccall: _Directive
cclass: _Directive
cfunc: _Directive
gil: _Directive
inline: _Directive
nogil: _Directive

# The C types, pointers and `const`.
def __getattr__(name: str) -> Any: ...
def exceptval(value: int = ..., *, check: bool = ...) -> Callable[[_T], _T]: ...
@overload
def cast(kind: type[_T], value: object) -> _T: ...
@overload
def cast(kind: object, value: object) -> Any: ...
@overload
def declare(kind: object) -> Any: ...
@overload
def declare(kind: object, value: _T) -> _T: ...
