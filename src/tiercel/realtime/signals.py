"""Stop requests from the terminal or a supervisor."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

_stops: list[threading.Event] = []


def stop_is_requested() -> bool:
    """For long work that no caller can hand the event of `stop_requests`."""
    return any(stop.is_set() for stop in _stops)


def interrupt() -> None:
    """For `stop_requests`: unwind as Ctrl-C does, so that unfinished outputs are removed."""
    raise KeyboardInterrupt


@contextlib.contextmanager
def stop_requests(on_stop: Callable[[], None] | None = None) -> Iterator[threading.Event]:
    """Turn signals into an event, so that work ends between two steps and not inside one."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if not stop.is_set():
            stop.set()
            if on_stop:
                on_stop()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    _stops.append(stop)
    try:
        yield stop
    finally:
        _stops.remove(stop)
        for number, handler in before.items():
            # A second signal often follows, from a supervisor, and must not spoil a clean exit.
            signal.signal(number, signal.SIG_IGN if stop.is_set() else handler)
