"""The `tiercel` command. Commands import their work when they run, so that help is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tiercel
from tiercel.cli.bench import bench
from tiercel.cli.demo import demo
from tiercel.cli.detect import detect
from tiercel.cli.doctor import doctor
from tiercel.cli.initialize import initialize
from tiercel.cli.model import model
from tiercel.cli.nodes import node, run
from tiercel.cli.replay import replay
from tiercel.cli.segment import segment
from tiercel.cli.track import track
from tiercel.frames.redaction import redact

# A pretty traceback would print local variables, and one of them may hold a password.
# Rich's help would take twice as long to appear.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo)
app.command()(segment)
app.command()(track)
app.command()(initialize)
app.command()(detect)
app.add_typer(model, name="model")
app.command()(run)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(node)
app.command()(replay)
app.command()(bench)
app.command()(doctor)
for _command in (*app.registered_commands, *model.registered_commands):
    _command.short_help = _command.callback.__doc__  # or the list would cut it short


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tiercel {tiercel.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Real-time perception for ROS 2, with every frame timed against a deadline."""


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return int(app(words or ["--help"], prog_name="tiercel", standalone_mode=False) or 0)
    except tiercel.TiercelError as error:
        message, code = str(error), 1
    except typer.TyperException as error:
        message, code = f"{error.format_message()} (see --help)", error.exit_code
    print(f"error: {redact(message)}", file=sys.stderr)
    return code
