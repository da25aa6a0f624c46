"""Drives real node processes over DDS, as a user's own nodes would."""

from collections import defaultdict

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tiercel_perception.msg import ForegroundStatus, Timing
from vision_msgs.msg import Detection2DArray

from tiercel.pipeline.graph import GraphNode
from tiercel.pipeline.node_settings import NODE_SETTINGS, declarations_of
from tiercel.ros.messages import image_message, stamp_message

PATIENCE = 120  # only a failing test waits this long
# They keep a tracker busy for far longer than it takes to send a frame.
MANY_BOXES = "; ".join(f"{4 * at},{2 * at},30,40" for at in range(32))
OUTPUTS = {
    "mask": Image,
    "boxes": Detection2DArray,
    "status": ForegroundStatus,
    "timing": Timing,
    "deadline_miss": Timing,
}


def scene(square_at=None, size=(160, 120)):
    """A fixed texture, with a white 30 px square at `square_at` if given."""
    frame = np.random.default_rng(0).integers(60, 120, (size[1], size[0], 3), dtype=np.uint8)
    if square_at is not None:
        frame[40:70, square_at : square_at + 30] = 250
    return frame


class Rig:
    def __init__(self, probe, log):
        self.probe, self.node, self._log = probe, probe.node, log
        self.heard = defaultdict(list)
        self.awaited = ["mask", "boxes", "status", "timing"]
        self.stamp = 10**9
        self._statuses = {}
        probe.listen(DiagnosticArray, "/diagnostics", self._on_diagnostics)

    @property
    def log(self):
        return self._log.read_text()

    def topic(self, name):
        return self.node.resolve_topic_name(name)

    def start(self, kind, environment=None, **parameters):
        if "warm_up_width" in declarations_of(kind):  # starts sooner
            parameters = {"warm_up_width": 160, "warm_up_height": 120, **parameters}
        node = GraphNode(kind, kind, self.probe.namespace, parameters)
        return self.probe.processes.start_node(node, environment)

    def foreground(self, **parameters):
        child = self.start("foreground", **parameters)
        for name, message_type in OUTPUTS.items():
            self.listen(message_type, f"foreground/{name}")
        self.until_active("foreground")
        return child

    def until_active(self, name):
        """And until it knows our subscriptions: what it publishes before then, we never get."""
        self.until(lambda: f"{name}]: active" in self.log)
        self.state(name)

    def listen(self, message_type, topic):
        heard = self.heard[topic.rpartition("/")[2]]
        self.probe.listen(message_type, topic, lambda message: heard.append(message))  # noqa: PLW0108
        return heard

    def camera(self, qos=100, message_type=Image, topic="image"):
        publisher = self.node.create_publisher(message_type, topic, qos)
        self.until(publisher.get_subscription_count)
        self.probe.spin_for(0.5)  # discovery completes on the other side too
        for reader in self.node.get_subscriptions_info_by_topic(publisher.topic_name):
            if reader.node_name.partition("_")[0] in NODE_SETTINGS:
                self.state(f"{reader.node_namespace}/{reader.node_name}")
        return publisher

    def header(self, stamp=None):
        self.stamp = self.stamp + 33_000_000 if stamp is None else stamp
        return Header(stamp=stamp_message(self.stamp), frame_id="lens")

    def ask(self, publisher, frame, stamp=None):
        """Send one frame or message, and return its timing once the answers are in."""
        message = frame
        if isinstance(frame, np.ndarray):
            message = image_message(frame, self.header(stamp))
        before = {name: len(self.heard[name]) for name in self.awaited}
        publisher.publish(message)
        self.until(lambda: all(len(self.heard[name]) > count for name, count in before.items()))
        return self.heard["timing"][-1]

    def until(self, condition):
        assert self.probe.spin_until(condition, PATIENCE), self.log

    def until_logged(self, text):
        self.until(lambda: text in self.log)

    def diagnostics(self, name="foreground"):
        """The next status of that node, and its values."""
        self._statuses.clear()
        self.until(lambda: self.topic(name) in self._statuses)
        status = self._statuses[self.topic(name)]
        return status, {each.key: each.value for each in status.values}

    def call(self, service_type, name, /, **fields):
        client = self.node.create_client(service_type, name)
        self.state(name.rpartition("/")[0])
        self.until(client.service_is_ready)
        self.probe.spin_for(0.1)
        future = client.call_async(service_type.Request(**fields))
        self.until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set(self, name, value, node="foreground"):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def get(self, name, node="foreground"):
        answer = self.call(GetParameters, f"{node}/get_parameters", names=[name])
        return parameter_value_to_python(answer.values[0])

    def transition(self, label, node="foreground"):
        transition = ChangeState.Request().transition
        transition.label = label
        return self.call(ChangeState, f"{node}/change_state", transition=transition).success

    def state(self, node="foreground"):
        """Discovery keeps its order, so after this the node knows all our earlier endpoints."""
        client, futures = self.node.create_client(GetState, f"{node}/get_state"), []

        def answered():
            # A node drops its answer to a client that it has not discovered yet.
            futures.append(client.call_async(GetState.Request()))
            return self.probe.spin_until(futures[-1].done, len(futures))

        self.until(client.service_is_ready)
        self.until(answered)
        self.node.destroy_client(client)
        return futures[-1].result().current_state.label

    def _on_diagnostics(self, message):
        self._statuses.update({status.name: status for status in message.status})
