"""Start the pipeline on a KV260, in the one process that owns its overlay."""

from launch import LaunchDescription

from tiercel.ros.launching import describe_launch


def generate_launch_description() -> LaunchDescription:
    shortcuts = ["image_topic", "executor", "tracker", "model", "calibration", "continuous"]
    return describe_launch("kv260", [*shortcuts, "dpu_folder"], one_process=True)
