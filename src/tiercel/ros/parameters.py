"""Expose a node's declared settings as ROS parameters."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)

from tiercel.errors import SettingError
from tiercel.frames.redaction import redact
from tiercel.pipeline.node_settings import (
    NODE_SETTINGS,
    ROS_PARAMETERS,
    belongs_to_ros,
    declarations_of,
)
from tiercel.pipeline.qos_settings import check_qos_override, is_qos_override
from tiercel.settings import Declaration, Settings, refuse_unknown

S = TypeVar("S", bound=Settings)


def overrides_of(node: Any) -> dict[str, Any]:
    """What the command line and parameter files gave. rclpy has no public way to list it."""
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


class Parameters:
    """Declares the parameters of `kind` on `node`, and checks every later change.

    `on_change` gets the checked changes before they take effect, and raises to refuse them.
    """

    def __init__(self, node: Any, kind: str, on_change: Callable[[dict[str, Any]], None]) -> None:
        given = overrides_of(node)
        self.declarations = declarations_of(kind, given)
        self._groups = NODE_SETTINGS[kind]
        self._on_change = on_change
        self.values = {
            name: declaration.check(name, given.get(name, declaration.default))
            for name, declaration in self.declarations.items()
        }
        self._settings = self._grouped(self.values)
        for name, value in self.values.items():
            # Anyone on the network can read a parameter, so a password stays in this process.
            public = redact(value) if isinstance(value, str) else value
            descriptor = _describe(self.declarations[name])
            node.declare_parameter(name, public, descriptor, ignore_override=True)
        for name in filter(is_qos_override, given):
            checked = check_qos_override(name, given[name])
            node.declare_parameter(name, checked, ParameterDescriptor(read_only=True), True)
        self.unknown = list(self._explain_unknown(given))
        node.add_on_set_parameters_callback(self._on_set)

    def __getitem__(self, group: type[S]) -> S:
        settings = self._settings[group]
        assert isinstance(settings, group)
        return settings

    def __contains__(self, group: type[Settings]) -> bool:
        return group in self._groups

    def _grouped(self, values: dict[str, Any]) -> dict[type[Settings], Settings]:
        return {group: group.pick(values) for group in self._groups}

    def _explain_unknown(self, names: Iterable[str]) -> Iterable[str]:
        for name in names:
            try:
                if not belongs_to_ros(name):
                    refuse_unknown([name], [*self.declarations, *ROS_PARAMETERS], "parameter")
            except SettingError as error:
                yield f"ignoring {error}"

    def _on_set(self, parameters: list[Any]) -> Any:
        try:
            changes = {
                each.name: self._check(each.name, each.value)
                for each in parameters
                if each.name in self.declarations
            }
            changes = {name: new for name, new in changes.items() if not self._keeps(name, new)}
            settings = self._grouped({**self.values, **changes})
            if changes:
                self._on_change(changes)
        except Exception as error:  # noqa: BLE001 - no value may end a running node
            return SetParametersResult(successful=False, reason=redact(str(error)))
        self.values.update(changes)
        self._settings = settings
        return SetParametersResult(successful=True)

    def _keeps(self, name: str, value: Any) -> bool:
        """Loading a dump of the parameters sets each to what the node shows for it.

        A live one is applied all the same, so that naming a file again reads it again.
        """
        current = self.values[name]
        shown = redact(current) if isinstance(current, str) else current
        return bool(value == shown and not (self.declarations[name].live and shown == current))

    def _check(self, name: str, value: Any) -> Any:
        value = self.declarations[name].check(name, value)
        if isinstance(value, str) and not self._keeps(name, value) and redact(value) != value:
            raise SettingError(
                f"{name} would be published with its password: give that in "
                "TIERCEL_RTSP_PASSWORD when the node starts"
            )
        return value


def _describe(declaration: Declaration) -> Any:
    fixed = "" if declaration.live else "; fixed while the node is configured"
    # Dynamic typing lets 16 stand for 16.0; the declaration does the checking.
    descriptor = ParameterDescriptor(
        description=declaration.help,
        additional_constraints=declaration.allowed + fixed,
        dynamic_typing=True,
    )
    low, high = declaration.low, declaration.high
    if low is not None and high is not None:
        if isinstance(declaration.default, int):
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
        else:
            limits = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [limits]
    return descriptor
