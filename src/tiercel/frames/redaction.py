"""Hides the credentials in URLs. Where a URL reads two ways, more is hidden, never less."""

import itertools
import re

_URL = re.compile(r":/\S+")
_SECRET_PARAMETER = re.compile(
    r"(?:pas(?:s\w*)?|pwd?|psw|token|secret|key|auth\w*|sig(?:nature)?|credentials?)=([^&]+)",
    re.IGNORECASE,
)
_USER_INFO = (
    re.compile(r"\w://?(\S+)@"),
    re.compile(r"://([^\s/:\[]*:(?!\d+\b)(?:(?!://).)*)@"),  # a password with spaces
    re.compile(r"(?<![\w.-])([\w.-]+:(?!/)\S+)@"),  # the scheme is mistyped or left out
)


def redact(text: str) -> str:
    """Return `text` with the user, password and secret parameters of each URL as `***`."""
    hidden = _secret_positions(text)
    runs = itertools.groupby(range(len(text)), hidden.__contains__)
    return "".join("***" if secret else "".join(text[at] for at in run) for secret, run in runs)


def _secret_positions(text: str) -> set[int]:
    matches = [match for pattern in _USER_INFO for match in pattern.finditer(text)]
    for url in _URL.finditer(text):
        matches += _SECRET_PARAMETER.finditer(text, *url.span())
    return {at for match in matches for at in range(*match.span(1))}
