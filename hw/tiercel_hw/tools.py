"""Run a slow tool once for each input, however many processes ask."""

import fcntl
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from tiercel.errors import ExecutorError

Builder = Callable[[Path, Path], None]  # given a scratch folder, writes the second path


def cached(name: str, recipe: str, build: Builder) -> Path:
    """`recipe` holds all that the product depends on."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tiercel" / "cores"
    product = folder / f"{hashlib.sha256(recipe.encode()).hexdigest()[:16]}-{name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with product.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not product.exists():
                with tempfile.TemporaryDirectory(dir=folder) as work:
                    build(Path(work), Path(work, name))
                    Path(work, name).rename(product)
    except OSError as error:
        raise ExecutorError(f"cannot build {name} in {folder}: {error}") from error
    return product


def run_tool(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ExecutorError(f"{command[0]} failed: {done.stderr[-2000:]}")
    return done.stdout
