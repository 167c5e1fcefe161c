# The targets kiln::kiln (header-only) and kiln::compiled (the same sources, built once).

find_package(OpenCL REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(Threads REQUIRED)
find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Programs write <kiln/kiln.hpp> whatever the checkout's folder is called.
file(GLOB entry_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/*.hpp)
foreach(header IN LISTS entry_headers)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/kiln/${header} CONTENT "#include <${header}>\n")
endforeach()

add_library(kiln_headers INTERFACE)
add_library(kiln::kiln ALIAS kiln_headers)
target_compile_features(kiln_headers INTERFACE cxx_std_20)
target_include_directories(kiln_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(kiln_headers SYSTEM INTERFACE $<BUILD_INTERFACE:${KILN_XXHASH_INCLUDE_DIR}>)
target_link_libraries(kiln_headers INTERFACE OpenCL::OpenCL fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# One translation unit for each file of definitions, so that an edit rebuilds little.
file(GLOB_RECURSE definitions CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/compiler/*.ipp ${PROJECT_SOURCE_DIR}/runtime/*.ipp ${PROJECT_SOURCE_DIR}/ops/*.ipp)
set(units)
foreach(file IN LISTS definitions)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/units/${file}.cpp CONTENT "#include <${file}>\n")
  list(APPEND units ${PROJECT_BINARY_DIR}/units/${file}.cpp)
endforeach()

add_library(kiln_compiled STATIC ${units})
add_library(kiln::compiled ALIAS kiln_compiled)
target_compile_definitions(kiln_compiled PUBLIC KILN_COMPILED)
target_link_libraries(kiln_compiled PUBLIC kiln_headers)
