cmake_minimum_required(VERSION 3.22)
project(tiercel_perception)

# Each becomes an executable for `ros2 run` and launch files.
set(NODES detector foreground initializer overlay perception scheduler source tracker)

option(TIERCEL_WHEEL "Build for setup.py, which packs the Python library itself" OFF)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
include(cmake/interfaces.cmake)
include(cmake/executables.cmake)
include(cmake/standard_msgs.cmake)

generate_interfaces(builtin_interfaces geometry_msgs sensor_msgs std_msgs)
build_if_missing(tf2_msgs)
build_if_missing(vision_msgs)

foreach(node IN LISTS NODES)
  install_python_executable(lib/${PROJECT_NAME}/${node} tiercel.ros.main run_node "\"${node}\"")
endforeach()

if(NOT TIERCEL_WHEEL)
  ament_python_install_package(tiercel PACKAGE_DIR src/tiercel)
  ament_python_install_package(tiercel_hw PACKAGE_DIR hw/tiercel_hw)
  install_python_executable(bin/tiercel tiercel.__main__ main "")
endif()

install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_package()
