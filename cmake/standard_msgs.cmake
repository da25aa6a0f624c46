include(ExternalProject)

# build_if_missing(PACKAGE): where ROS lacks PACKAGE, install the one in standard_msgs/ beside us.
# rosidl allows one interface package per CMake project, hence the separate build.
function(build_if_missing package)
  set(work "${PROJECT_BINARY_DIR}/standard_msgs/${package}")
  # A rebuild must not take our own earlier copy for the distribution's.
  if(NOT TIERCEL_WHEEL AND NOT EXISTS "${work}")
    find_package(${package} QUIET)
    if(${package}_FOUND)
      return()
    endif()
    message(WARNING "${package} not found: building only the types that Tiercel publishes. "
      "On a ROS distribution, install its ${package} instead and build afresh.")
  endif()

  ExternalProject_Add(standard_${package}
    SOURCE_DIR "${PROJECT_SOURCE_DIR}/standard_msgs/${package}"
    PREFIX "${work}"
    CMAKE_ARGS
      -DBUILD_TESTING=OFF
      "-DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX}"
      "-DPython3_EXECUTABLE=${Python3_EXECUTABLE}"
    BUILD_ALWAYS ON)
endfunction()
