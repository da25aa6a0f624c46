"""The two Numba decorators: `kernel` for CPU entry points, `rule` for what they inline."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload

from tiercel.realtime.signals import stop_is_requested

F = TypeVar("F", bound=Callable[..., Any])

# Without Numba's runtime nothing can allocate, and passing an array costs no reference counting.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False}
INLINED: Any = {**_OPTIONS, "forceinline": True}


class _Interrupter(event.Listener):
    """Compiling takes longer than a supervisor waits, and can end safely between two passes."""

    def on_start(self, _event: object) -> None:
        if stop_is_requested():
            raise KeyboardInterrupt

    def on_end(self, _event: object) -> None:
        pass


event.register("numba:run_pass", _Interrupter())


def rule(function: F) -> F:
    """Leave `function` plain Python, and let compiled code of any target inline it."""
    overload(function, jit_options=INLINED, strict=False, target="generic")(lambda *_: function)
    return function


def kernel(function: F) -> F:
    """Compile `function` on first use, cache it on disk and run it without the GIL."""
    # Numba notices edits to the kernel's own file only, not to the rules that it inlines.
    folder = Path(inspect.getfile(function)).parent
    function.__qualname__ += f"_{_source_digest(folder)}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile at each start
        compiled.enable_caching()
    return cast(F, compiled)


@functools.cache
def _source_digest(folder: Path) -> str:
    sources = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    # The FPGA's drivers hold no rules.
    texts = [path.read_bytes() for path in sources if not path.name.startswith("kv260")]
    return hashlib.sha256(b"".join(texts)).hexdigest()[:12]
