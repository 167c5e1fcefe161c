# The targets kiln::kiln (header-only) and kiln::compiled (the same sources, built once), and the optional kiln::npz.

find_package(OpenCL REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(Threads REQUIRED)
find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(library_folders compiler runtime ops)

# Programs write <kiln/kiln.hpp> whatever the checkout's folder is called.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/kiln)
file(REAL_PATH ${PROJECT_BINARY_DIR}/include/kiln forwarding_folder)
file(REAL_PATH ${PROJECT_SOURCE_DIR} source_folder)
file(GLOB entry_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/*.hpp)
foreach(header IN LISTS entry_headers)
  file(RELATIVE_PATH path ${forwarding_folder} ${source_folder}/${header})
  file(CONFIGURE OUTPUT ${forwarding_folder}/${header} CONTENT "#include \"@path@\"\n" @ONLY)
endforeach()

add_library(kiln_headers INTERFACE)
add_library(kiln::kiln ALIAS kiln_headers)
set_target_properties(kiln_headers PROPERTIES EXPORT_NAME kiln)
target_compile_features(kiln_headers INTERFACE cxx_std_20)
target_include_directories(kiln_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_include_directories(kiln_headers SYSTEM INTERFACE $<BUILD_INTERFACE:${KILN_XXHASH_INCLUDE_DIR}>)
target_link_libraries(kiln_headers INTERFACE OpenCL::OpenCL fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
if(MINGW OR MSVC)  # all of the definitions make more sections than a plain Windows object file holds
  target_compile_options(kiln_headers INTERFACE $<$<COMPILE_LANGUAGE:CXX>:$<IF:$<BOOL:${MSVC}>,/bigobj,-Wa$<COMMA>-mbig-obj>>)
endif()
if(MINGW)  # with nothing inlined, their names also pass the 10 MB that binutils 2.40 can write
  set(header_only $<AND:$<COMPILE_LANGUAGE:CXX>,$<NOT:$<IN_LIST:KILN_COMPILED,$<TARGET_PROPERTY:COMPILE_DEFINITIONS>>>>)
  target_compile_options(kiln_headers INTERFACE $<${header_only}:$<$<CONFIG:Debug>:-Og>$<$<CONFIG:>:-O2>>)
endif()

# A translation unit for each file of definitions, or a few large ones.
set(units)
foreach(folder IN LISTS library_folders)
  file(GLOB_RECURSE definitions CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${folder}/*.ipp)
  foreach(file IN LISTS definitions)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/units/${file}.cpp CONTENT "#include <${file}>\n")
    list(APPEND units ${PROJECT_BINARY_DIR}/units/${file}.cpp)
  endforeach()
endforeach()

add_library(kiln_compiled STATIC ${units})
add_library(kiln::compiled ALIAS kiln_compiled)
set_target_properties(kiln_compiled PROPERTIES EXPORT_NAME compiled OUTPUT_NAME kiln POSITION_INDEPENDENT_CODE ON)
target_compile_options(kiln_compiled PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
target_compile_definitions(kiln_compiled PUBLIC KILN_COMPILED)
target_link_libraries(kiln_compiled PUBLIC kiln_headers)
if(NOT KILN_INCREMENTAL)
  set_target_properties(kiln_compiled PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
endif()
if(NOT PROJECT_IS_TOP_LEVEL AND NOT KILN_INSTALL)
  set_target_properties(kiln_compiled PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/npz.cmake)
if(NOT kiln_npz_FOUND AND PROJECT_IS_TOP_LEVEL)
  message(NOTICE "${kiln_npz_ADVICE} All else is built without it.")
elseif(NOT kiln_npz_FOUND)
  message(STATUS "${kiln_npz_ADVICE} All else is built without it.")
endif()
