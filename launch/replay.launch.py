"""Play a bag or a video through the whole pipeline, at its own rate and with no frame dropped."""

from launch import LaunchDescription

from tiercel.ros.launching import describe_launch


def generate_launch_description() -> LaunchDescription:
    shortcuts = [
        "input",
        "bag_topic",
        "rate",
        "loop",
        "executor",
        "tracker",
        "model",
        "calibration",
        "continuous",
    ]
    return describe_launch("replay", shortcuts, one_process=True)
