# find_package(kiln CONFIG) gives kiln::kiln (header-only) and kiln::compiled; and each optional part whose
# dependency is found. `COMPONENTS npz`, for one, insists on that part.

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

include(${CMAKE_CURRENT_LIST_DIR}/optional.cmake)
foreach(kiln_part IN LISTS kiln_optional_parts)
  if(NOT kiln_${kiln_part}_FOUND AND kiln_FIND_REQUIRED_${kiln_part})
    set(kiln_FOUND FALSE)
    string(APPEND kiln_NOT_FOUND_MESSAGE "${kiln_${kiln_part}_ADVICE}\n")
  elseif(NOT kiln_${kiln_part}_FOUND AND NOT kiln_FIND_QUIETLY)
    message(STATUS "${kiln_${kiln_part}_ADVICE} All else works without it.")
  endif()
endforeach()
