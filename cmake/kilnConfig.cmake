# find_package(kiln CONFIG) gives kiln::kiln (header-only) and kiln::compiled; and kiln::npz where libzip is found,
# which `COMPONENTS npz` insists on.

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

include(${CMAKE_CURRENT_LIST_DIR}/npz.cmake)
if(NOT kiln_npz_FOUND AND kiln_FIND_REQUIRED_npz)
  set(kiln_FOUND FALSE)
  set(kiln_NOT_FOUND_MESSAGE "${kiln_npz_ADVICE}")
elseif(NOT kiln_npz_FOUND AND NOT kiln_FIND_QUIETLY)
  message(STATUS "${kiln_npz_ADVICE} All else works without it.")
endif()
