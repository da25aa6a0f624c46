"""Arguments that several commands share, and options derived from declared settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from tiercel.settings import Declaration, Settings

F = TypeVar("F", bound=Callable[..., Any])

INPUT_HELP = "A video, image folder, camera number, RTSP URL or bag."

Input = Annotated[str, typer.Argument(metavar="INPUT", help=INPUT_HELP)]
Duration = Annotated[float, typer.Option(min=0, help="Stop after this many seconds.")]
Threads = Annotated[int, typer.Option(help="Threads for heavy steps; 0 is automatic.")]
Topic = Annotated[str, typer.Option(help="The image topic, if INPUT is a bag with several.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output file.")]


def with_settings(*groups: type[Settings]) -> Callable[[F], F]:
    """Give a command that takes `**settings` one option for each setting."""

    def decorate(command: F) -> F:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        declared = {name: each for group in groups for name, each in group.declarations().items()}
        derived = [_option(name, each) for name, each in declared.items()]
        vars(command)["__signature__"] = signature.replace(parameters=own + derived)
        command.__annotations__.update({each.name: each.annotation for each in derived})
        return command

    return decorate


def _option(name: str, declaration: Declaration) -> inspect.Parameter:
    limited = declaration.choices or declaration.low is not None
    text = declaration.help + (f" Must be {declaration.allowed}." if limited else "")
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=declaration.default,
        annotation=Annotated[type(declaration.default), typer.Option(help=text)],
    )
