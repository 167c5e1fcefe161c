# find_package(kiln CONFIG) gives kiln::kiln (header-only) and kiln::compiled.

include(CMakeFindDependencyMacro)
find_dependency(OpenCL)
find_dependency(fmt 9)
find_dependency(nlohmann_json 3)
find_dependency(Threads)

find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h)
if(NOT KILN_XXHASH_INCLUDE_DIR)
  set(kiln_FOUND FALSE)
  set(kiln_NOT_FOUND_MESSAGE "Kiln needs xxhash.h: install xxHash (libxxhash-dev), or set KILN_XXHASH_INCLUDE_DIR.")
  return()
endif()

if(NOT TARGET kiln::kiln)
  include(${CMAKE_CURRENT_LIST_DIR}/kilnTargets.cmake)
  target_include_directories(kiln::kiln INTERFACE ${KILN_XXHASH_INCLUDE_DIR})
endif()
