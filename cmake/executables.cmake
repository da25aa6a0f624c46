# install_python_executable(PATH MODULE FUNCTION ARGUMENTS): install a script that calls
# MODULE.FUNCTION(ARGUMENTS) under the interpreter that has our dependencies, whichever
# python3 comes first on the caller's PATH.
function(install_python_executable path module function arguments)
  if(TIERCEL_WHEEL)
    # A wheel cannot know its prefix. Virtual environments keep their interpreter in it.
    set(name "python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}")
    set(interpreter "$(PATH=\"$(dirname \"$0\")/../../bin:$PATH\" command -v ${name})")
  else()
    set(interpreter "${Python3_EXECUTABLE}")
  endif()

  set(script "${PROJECT_BINARY_DIR}/executables/${path}")
  # With --symlink-install this very file is run, so it needs the permission itself.
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/executable.in" "${script}" @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
      GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  cmake_path(GET path PARENT_PATH destination)
  install(PROGRAMS "${script}" DESTINATION "${destination}")
endfunction()
