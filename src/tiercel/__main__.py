"""The `tiercel` command as a process; also `python -m tiercel`."""

import signal
import sys


def main() -> int:
    # Ctrl-C ends the process at once and without a traceback, until there is something to tidy
    # up: that work runs within `stop_requests`.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from tiercel.cli import app

    return app.main()


if __name__ == "__main__":
    sys.exit(main())
