# generate_interfaces(DEPENDENCY...): build everything in the project's msg/ and srv/.
# A macro, because rosidl registers its hooks for ament_package() in the caller's scope.
macro(generate_interfaces)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()

  find_package(rosidl_default_generators REQUIRED)
  foreach(dependency ${ARGN})
    find_package(${dependency} REQUIRED)
  endforeach()
  drop_missing_include_directories()

  file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" msg/*.msg srv/*.srv)
  rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${ARGN})
  # CMake refuses to export NumPy's headers from a virtual environment inside the checkout.
  set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  ament_export_dependencies(rosidl_default_runtime)
endmacro()

# The ROS wheels export the Python headers of the machine that built them, and CMake refuses an
# imported target whose include directory does not exist.
function(drop_missing_include_directories)
  get_directory_property(targets IMPORTED_TARGETS)
  list(FILTER targets INCLUDE REGEX "__rosidl_generator_py$")
  foreach(target IN LISTS targets)
    get_property(exported TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
    set(present "")
    foreach(path IN LISTS exported)
      if(EXISTS "${path}")
        list(APPEND present "${path}")
      endif()
    endforeach()
    set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${present})
  endforeach()
endfunction()
