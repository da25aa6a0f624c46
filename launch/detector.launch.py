"""Start the detector node, and any other node that the parameter file has a section for."""

from launch import LaunchDescription

from tiercel.ros.launching import describe_launch


def generate_launch_description() -> LaunchDescription:
    return describe_launch("detector", ["executor", "model"])
