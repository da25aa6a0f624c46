# Stands in where ROS lacks tf2_msgs. Names, fields and their order must stay as upstream has them.
cmake_minimum_required(VERSION 3.22)
project(tf2_msgs)

find_package(ament_cmake REQUIRED)
include(../../cmake/interfaces.cmake)
generate_interfaces(geometry_msgs std_msgs)
ament_package()
