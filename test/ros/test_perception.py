"""Several nodes in one process, and what the reference page and the RViz layout say of them."""

import cv2
import pytest
import yaml

pytest.importorskip("rclpy")

from rclpy.parameter import Parameter
from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from tiercel_perception.msg import Timing

from detection.tiny_models import square_detector
from ros.rig import MANY_BOXES, scene
from tiercel.executors.threads import set_threads, thread_count
from tiercel.pipeline.graph import GraphNode
from tiercel.pipeline.node_topics import IN, LATCHED, NODE_PORTS, SERVICE, SHARED_PORTS
from tiercel.ros import image_input
from tiercel.ros.host import node_class
from tiercel.ros.messages import image_message
from tiercel.ros.share import share_directory
from tiercel.ros.wiring import Wiring

SMALL = {"warm_up_width": 160, "warm_up_height": 120}
DISPLAYS = {
    "Image": "sensor_msgs/msg/Image",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "PointCloud2": "sensor_msgs/msg/PointCloud2",
    "Pose": "geometry_msgs/msg/PoseStamped",
    "TF": "tf2_msgs/msg/TFMessage",
}
TF_LISTENER = {"Value": "/tf", "Reliability Policy": "Reliable", "Durability Policy": "Volatile"}
OF_ROS = ("rcl_interfaces/", "lifecycle_msgs/", "type_description_interfaces/")


def host(rig, **nodes):
    graph = [
        GraphNode(name.partition("_")[0], name, rig.probe.namespace, parameters)
        for name, parameters in nodes.items()
    ]
    rig.probe.processes.start_host(graph)
    for name in nodes:
        rig.until_active(name)


def test_hosted_nodes_share_one_subscription_and_keep_their_own_lifecycles(rig):
    names = ["foreground", "foreground_far", "tracker"]
    timings = {name: [] for name in names}
    for name in names:
        rig.probe.listen(Timing, f"{name}/timing", timings[name].append)
    host(rig, foreground=SMALL, foreground_far=SMALL | {"history": 7}, tracker=SMALL)
    camera = rig.camera()

    def answered_by(*expected):
        counts = {name: len(each) + (name in expected) for name, each in timings.items()}
        camera.publish(image_message(scene(), rig.header()))
        rig.until(lambda: {name: len(each) for name, each in timings.items()} == counts)

    answered_by(*names)
    assert camera.get_subscription_count() == 1
    assert (rig.get("history"), rig.get("history", "foreground_far")) == (500, 7)
    assert rig.transition("deactivate")  # the node that subscribed
    assert rig.transition("cleanup")
    answered_by("foreground_far", "tracker")
    assert rig.transition("configure")
    assert rig.transition("activate")
    for name in names:
        rig.until_active(name)
    rig.probe.spin_for(0.5)
    answered_by(*names)
    assert [each[-1].answered for each in timings.values()] == [1, 3, 3]
    for name in names:
        assert rig.transition("deactivate", name)
    rig.until(lambda: not camera.get_subscription_count())


def test_a_hosted_source_ends_with_its_input_and_loses_no_frame(rig, tmp_path):
    for number in range(20):
        cv2.imwrite(str(tmp_path / f"{number}.png"), scene(number))
    lossless = {"lossless": True}
    tracker = SMALL | lossless | {"initial_boxes": MANY_BOXES}
    host(rig, tracker=tracker, source=lossless | {"input": str(tmp_path), "rate": 1000.0})
    rig.until(lambda: not rig.diagnostics("source")[1])  # only an active node has figures
    rig.until(lambda: rig.diagnostics("tracker")[1].get("answered") == "20")
    rig.until(lambda: not rig.node.count_publishers(rig.topic("image")))
    assert rig.state("source") == "finalized"


def test_a_hosted_node_without_a_thread_limit_keeps_that_of_another(rig):
    nodes = [
        node_class("overlay")(
            wiring=Wiring(),
            namespace=rig.topic(f"with_{threads}"),
            parameter_overrides=[Parameter("threads", value=threads)],
        )
        for threads in (7, 0)
    ]
    for node in nodes:
        node.trigger_configure()
    limit = thread_count()
    for node in nodes:
        node.wind_down()
        node.destroy_node()
    set_threads(0)
    assert limit == 7


def test_a_frame_is_decoded_once_for_all_who_ask(rig):
    message = image_message(scene(), rig.header())
    message.encoding = "rgb8"
    arrival = image_input.Arrival(message, 0.0)
    assert arrival.frame() is arrival.frame()
    assert (arrival.frame() == scene()[..., ::-1]).all()


def test_the_reference_page_and_the_rviz_layout_match_the_running_nodes(rig, tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), scene())
    model = {"model": str(square_detector(tmp_path / "square.onnx"))}
    frames = SMALL | {"image_topic": "image"}
    host(
        rig,
        **dict.fromkeys(("foreground", "tracker", "initializer", "overlay"), frames),
        scheduler=model | {"channels.CHANNEL.topic": "other", "deadline": 60.0},
        detector=model,
        source={"input": str(tmp_path), "wait_for_subscribers": 100},
    )
    for kind, ports in NODE_PORTS.items():
        shared = SHARED_PORTS[-1:] if kind == "source" else SHARED_PORTS
        declared = {described(rig, kind, each) for each in (*ports, *shared) if each.role != IN}
        rig.until(lambda: offered(rig, kind) == declared)  # noqa: B023
    for port in NODE_PORTS["tracker"]:
        if port.role == IN:
            name, _, full_type = described(rig, "tracker", port)
            rig.until(lambda: types_read(rig, name) == {full_type})  # noqa: B023

    layout = yaml.safe_load((share_directory() / "config" / "perception.rviz").read_text())
    displays = layout["Visualization Manager"]["Displays"]
    kinds = [each["Class"].removeprefix("rviz_default_plugins/") for each in displays]
    assert set(kinds) == set(DISPLAYS)
    for kind, display in zip(kinds, displays, strict=True):
        topic = TF_LISTENER if kind == "TF" else display["Topic"]
        wanted = QoSProfile(
            depth=1,
            reliability=ReliabilityPolicy[policy_name(topic["Reliability Policy"])],
            durability=DurabilityPolicy[policy_name(topic["Durability Policy"])],
        )
        (offer,) = publishers(rig, rig.topic(topic["Value"]))
        assert offer.topic_type == DISPLAYS[kind]
        assert qos_check_compatible(offer.qos_profile, wanted)[0] != QoSCompatibility.ERROR


def policy_name(text):
    return text.upper().replace(" ", "_")


def types_read(rig, topic):
    return {each.topic_type for each in rig.node.get_subscriptions_info_by_topic(topic)}


def publishers(rig, topic):
    found = rig.node.get_publishers_info_by_topic(topic)
    return [each for each in found if each.node_namespace == rig.node.get_namespace()]


def described(rig, kind, port):
    package, _, name = port.type.rpartition("/")
    folder = "srv" if port.role == SERVICE else "msg"
    topic = rig.topic(port.name.replace("~", kind))
    return topic, port.role, f"{package or 'tiercel_perception'}/{folder}/{name}"


def offered(rig, kind):
    node = kind, rig.node.get_namespace()
    found = {
        (name, SERVICE, types[0])
        for name, types in rig.node.get_service_names_and_types_by_node(*node)
    }
    for name, types in rig.node.get_publisher_names_and_types_by_node(*node):
        for each in publishers(rig, name):
            latched = each.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            found.add((name, LATCHED if latched else "out", types[0]))
    return {each for each in found if not each[2].startswith(OF_ROS)}
