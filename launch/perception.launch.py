"""Start the whole pipeline on a camera: foreground, tracker, initializer and overlay."""

from launch import LaunchDescription

from tiercel.ros.launching import describe_launch


def generate_launch_description() -> LaunchDescription:
    shortcuts = [
        "image_topic",
        "executor",
        "lossless",
        "tracker",
        "model",
        "calibration",
        "continuous",
    ]
    return describe_launch("perception", shortcuts, one_process=True)
