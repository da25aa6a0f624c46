"""Refusals that concern a network."""

from tiercel.errors import TiercelError


class ModelError(TiercelError):
    """A model file or a checkpoint is wrong, damaged, or cannot be run here."""


def one_line(error: BaseException, limit: int = 240) -> str:
    """A library's message, cut down to fit in one of ours."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else f"{text[:limit]}..."
