"""What every node shares: lifecycle, parameters, process tuning and diagnostics."""

import time
import traceback
from collections.abc import Callable
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from threadpoolctl import threadpool_limits

from tiercel.errors import DeviceError, SettingError, TiercelError
from tiercel.executors.threads import set_threads
from tiercel.frames.redaction import redact
from tiercel.pipeline.node_settings import ProcessSettings
from tiercel.pipeline.notices import Notices
from tiercel.realtime import process
from tiercel.ros.parameters import Parameters, overrides_of
from tiercel.ros.qos import latched_qos, output_qos, override_names, user_overrides
from tiercel.ros.wiring import Wiring
from tiercel.settings import refuse_unknown

TICK_SECONDS = 0.1
_DIAGNOSTICS_SECONDS = 1.0


class BaseNode(LifecycleNode):
    """A subclass names its `kind` and fills in `prepare`, `start`, `stop` and `release`."""

    kind: ClassVar[str]
    _thread_limits: ClassVar[dict["BaseNode", int]] = {}  # of the process's configured nodes

    def __init__(self, *, wiring: Wiring, **options: Any) -> None:
        super().__init__(self.kind, **options)
        self.wiring = wiring
        self.exit_code: int | None = None  # set when the node's work is over
        self.notices = Notices(self.get_logger().warning)
        self._configured = self.is_active = False
        self._failure = ""
        self.fault: DeviceError | None = None
        self._outputs: list[Any] = []
        self._inputs: list[Any] = []
        self._qos_names: set[str] = set()
        self.settings = Parameters(self, self.kind, self._on_change)
        for problem in self.settings.unknown:
            self.notices.warn(problem, standing=True)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", output_qos())
        self._diagnosed_at = time.monotonic()

    def prepare(self) -> None:
        """Open inputs, create outputs and warm up."""

    def start(self) -> None:
        """Begin to work."""

    def stop(self) -> None:
        """Stop working. Also called after a `start` that failed."""
        while self._inputs:
            self.wiring.close_subscription(self, self._inputs.pop())

    def release(self) -> None:
        """Undo `prepare`, also one that failed."""

    def reconfigure(self, changes: dict[str, Any]) -> None:
        """Apply changed parameters to the configured node, or raise to refuse them."""

    def poll(self) -> None:
        """Called ten times a second while the node is active."""

    def figures(self) -> dict[str, object]:
        """The values in the diagnostics of the active node."""
        return {}

    def create_output(
        self, message_type: Any, topic: str, *, lossless: bool = False, latched: bool = False
    ) -> Any:
        """A publisher that lasts until the node is cleaned up."""
        qos = (latched_qos if latched else output_qos)(lossless=lossless)
        publisher = self.wiring.publisher(self, message_type, topic, qos)
        self._outputs.append(publisher)
        return publisher

    def destroy_output(self, publisher: Any) -> None:
        self._outputs.remove(publisher)
        self.wiring.close_publisher(self, publisher)

    def create_command(
        self, service_type: Any, name: str, action: Callable[[Any, Any], None]
    ) -> None:
        """A service whose response has `success`, and a `message` that explains a refusal."""

        def answer(request: Any, response: Any) -> Any:
            try:
                if not self.is_active:
                    raise TiercelError(f"the {self.kind} is not active")
                action(request, response)
                response.success = True
            except Exception as error:  # noqa: BLE001 - the node outlives any one request
                response.message = explain(error)
                if isinstance(error, DeviceError):
                    self.report_fault(error)
            return response

        self.create_service(service_type, name, answer)

    def create_input(
        self, message_type: Any, topic: str, callback: Callable[[Any], None], qos: Any
    ) -> None:
        """A subscription that lasts until the node stops."""
        self._inputs.append(self.wiring.subscription(self, message_type, topic, callback, qos))

    def qos_options(self, topic: str, role: str) -> Any:
        self._qos_names.update(override_names(topic, role))
        return user_overrides(self, topic, role)

    def report_fault(self, error: DeviceError) -> None:
        """From any thread: the node passes through its error state and ends up unconfigured."""
        self.fault = self.fault or error

    def autostart(self, transition: str) -> None:
        """Make the transition, "configure" or "activate", unless a manager is to."""
        if self.settings[ProcessSettings].autostart:
            succeeded = getattr(self, f"trigger_{transition}")() == TransitionCallbackReturn.SUCCESS
            self.exit_code = self.exit_code if succeeded else 1

    def wind_down(self) -> None:
        self._stop()
        self._release()

    def destroy_node(self) -> None:
        # rclpy leaves this to the garbage collector, from which warm-up hides it. The DDS
        # participant would then never end, and its shared memory would outlive the process.
        self._state_machine.destroy_when_not_in_use()
        super().destroy_node()

    def on_configure(self, _state: Any) -> Any:
        return self._transition(self._prepare, undo=self._release)

    def on_activate(self, _state: Any) -> Any:
        return self._transition(self._start, undo=self._stop)

    def on_deactivate(self, _state: Any) -> Any:
        # Only a transition that errs leads to the error state.
        return TransitionCallbackReturn.ERROR if self.fault else self._transition(self._stop)

    def on_error(self, _state: Any) -> Any:
        result = self._transition(self.wind_down)
        if self.fault:
            self._failure, self.fault = explain(self.fault), None
            self.get_logger().error(self._failure)
            self._diagnose()
        return result

    def on_cleanup(self, _state: Any) -> Any:
        return self._transition(self._release)

    def on_shutdown(self, _state: Any) -> Any:
        return self._transition(self.wind_down)

    def _transition(
        self, action: Callable[[], None], undo: Callable[[], None] | None = None
    ) -> Any:
        try:
            action()
        except Exception as error:  # noqa: BLE001 - rclpy would swallow it without a word
            self._failure = explain(error)
            self.get_logger().error(self._failure)
            if undo:
                undo()
            return TransitionCallbackReturn.FAILURE
        self._failure = ""
        return TransitionCallbackReturn.SUCCESS

    def _prepare(self) -> None:
        self.fault = None
        self._tune_process(self.settings[ProcessSettings])
        self.prepare()
        self._configured = True

    def _start(self) -> None:
        self.start()
        self.is_active = True
        for name in overrides_of(self):
            try:
                if name.startswith("qos_overrides"):
                    refuse_unknown([name], self._qos_names, "parameter")
            except SettingError as error:
                self.notices.warn(f"ignoring {error}", standing=True)

    def _stop(self) -> None:
        self.is_active = False
        self.stop()

    def _release(self) -> None:
        self._configured = False
        self.release()
        self._thread_limits.pop(self, None)
        self._qos_names.clear()
        while self._outputs:
            self.destroy_output(self._outputs[-1])

    def _tune_process(self, settings: ProcessSettings) -> None:
        requests: list[tuple[object, Callable[[], None]]] = [
            (settings.cpu_cores, lambda: process.pin_to_cores(cores)),
            (settings.fifo_priority, lambda: process.use_fifo_priority(settings.fifo_priority)),
            (settings.lock_memory, process.lock_memory),
        ]
        cores = process.parse_cores(settings.cpu_cores)
        for wanted, apply in requests:
            try:
                if wanted:
                    apply()
            except process.NotPermittedError as error:
                self.notices.warn(str(error), standing=True)
        self._thread_limits[self] = settings.threads
        set_threads(min(filter(None, self._thread_limits.values()), default=0))
        threadpool_limits(1, "blas")  # our matrices are small, and its woken threads spin

    def _on_change(self, changes: dict[str, Any]) -> None:
        if not self._configured:
            return
        for name in changes:
            if not self.settings.declarations[name].live:
                raise SettingError(
                    f"{name} is fixed while the node is configured: deactivate it and clean it "
                    "up first, or restart it"
                )
        self.reconfigure(changes)

    def tick(self) -> None:
        if self.is_active and self.fault:
            self.trigger_deactivate()
        if self.is_active and self.exit_code == 0:  # other nodes keep its process alive
            self.trigger_shutdown()
        if self.is_active:
            self.poll()
        if time.monotonic() - self._diagnosed_at >= _DIAGNOSTICS_SECONDS - TICK_SECONDS / 2:
            self._diagnosed_at = time.monotonic()
            self._diagnose()

    def _diagnose(self) -> None:
        figures = self.figures() if self.is_active else {}
        status = DiagnosticStatus(
            name=self.get_fully_qualified_name(),
            hardware_id=str(figures.get("executor", "")),
            values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
        )
        if self._failure:
            status.level, status.message = DiagnosticStatus.ERROR, self._failure
        elif problems := self.notices.current():
            status.level, status.message = DiagnosticStatus.WARN, " | ".join(problems)
        else:
            status.level = DiagnosticStatus.OK
            status.message = "active" if self.is_active else "not active"
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def explain(error: BaseException) -> str:
    """One line for a refusal of ours, and the traceback for anything else."""
    if isinstance(error, TiercelError):
        return redact(str(error))
    return redact("".join(traceback.format_exception(error)))
