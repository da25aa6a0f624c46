"""Share a detector among many cameras: start the scheduler and the file's other nodes."""

from launch import LaunchDescription

from tiercel.ros.launching import describe_launch


def generate_launch_description() -> LaunchDescription:
    return describe_launch(
        "scheduler", ["image_topics", "executor", "model", "deadline", "detector_nodes"]
    )
