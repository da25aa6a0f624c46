"""The check of an accelerator's first results against the CPU's, before anything trusts it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tiercel.errors import DeviceError


@dataclass(frozen=True)
class Tolerance:
    """A value may be off by `absolute + relative * |expected|`; a share of `outliers` by more."""

    absolute: float = 0.0
    relative: float = 0.0
    outliers: float = 0.0


def check_against_cpu(
    algorithm: str,
    executor: str,
    run: Callable[[str], Mapping[str, ArrayLike]],
    tolerances: Mapping[str, Tolerance] | None = None,
) -> None:
    """`run(executor)` gives named results of a fixed input; those without a tolerance are exact."""
    if executor == "cpu":
        return
    found = run(executor)
    for name, expected in run("cpu").items():
        tolerance = (tolerances or {}).get(name, Tolerance())
        if problem := _difference(found[name], expected, tolerance):
            raise DeviceError(
                f"{algorithm} on {executor} disagrees with the CPU at warm-up ({name}: {problem}): "
                "set executor to cpu, and report this with the output of `tiercel doctor`"
            )


def _difference(found: ArrayLike, expected: ArrayLike, tolerance: Tolerance) -> str:
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    if found.shape != expected.shape:
        return f"shape {found.shape} instead of {expected.shape}"
    if (np.isfinite(expected) & ~np.isfinite(found)).any():
        return "values that are not finite"
    close = np.isclose(found, expected, tolerance.relative, tolerance.absolute, equal_nan=True)
    wrong = np.count_nonzero(~close)
    if wrong > tolerance.outliers * expected.size:
        return f"{wrong} of {expected.size} values differ"
    return ""
