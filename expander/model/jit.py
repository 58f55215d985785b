"""Optional just-in-time compilation, with Numba, of the inner loops over the model's arrays.

Importing Numba takes half a second, so the functions are interpreted until a long-running process calls
`compile_jit_functions`. Both modes must give bit-identical results: a `JitFunction` computes in `np.float64`,
and must not call another `JitFunction`.
"""

import inspect
import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from expander.model.arrays import Array

# Each parameter of a `JitFunction` is annotated with `int`, `float` or one of these one-dimensional array
# types. They are not `type` statements, because their metadata is read at run time.
Bytes = Annotated[Array, "uint8"]
Int32s = Annotated[Array, "int32"]
Int64s = Annotated[Array, "int64"]
Float64s = Annotated[Array, "float64"]

JIT_FUNCTIONS: list[JitFunction[..., Any]] = []
_COMPILE_LOCK = threading.Lock()


class JitFunction[**P, R]:
    """Decorator that registers a function for compilation. Call the function through `run`."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.run = self.interpreted = function
        JIT_FUNCTIONS.append(self)


def compile_jit_functions() -> None:
    """Compile every registered function that is still interpreted.

    The first compilation takes seconds. Numba caches the result next to the source or in the user's cache.
    """
    import numba

    def to_numba_type(annotation: Any) -> Any:
        if annotation in (int, float):
            return numba.typeof(annotation())
        return numba.types.Array(getattr(numba, annotation.__metadata__[0]), 1, "C", readonly=True)

    with _COMPILE_LOCK:
        for function in [function for function in JIT_FUNCTIONS if function.run is function.interpreted]:
            signature = tuple(map(to_numba_type, _get_parameter_types(function.interpreted)))
            # With `boundscheck`, an invalid index raises IndexError instead of crashing the worker.
            compiler = partial(numba.njit, [signature], boundscheck=True)
            try:
                function.run = compiler(cache=True)(function.interpreted)
            except RuntimeError, OSError:  # no cache directory is writable, or the disk is full
                function.run = compiler()(function.interpreted)


def _get_parameter_types(function: Callable[..., Any]) -> list[Any]:
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
