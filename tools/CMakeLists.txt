# The kiln command.

find_package(CLI11 REQUIRED)

# The tests use these too.
add_library(kiln_diagnosis STATIC advice.cpp families.cpp)
target_link_libraries(kiln_diagnosis PUBLIC kiln::compiled)

add_executable(kiln main.cpp cache.cpp devices.cpp diff.cpp doctor.cpp profile.cpp survey.cpp tune.cpp tune_shapes.cpp)
target_link_libraries(kiln PRIVATE kiln_diagnosis CLI11::CLI11)
target_compile_definitions(kiln PRIVATE
  KILN_BUILT_FOR="${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR} by ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

if(MINGW)  # whose linker takes a manifest only as a resource
  enable_language(RC)
  target_sources(kiln PRIVATE utf8.rc)
elseif(WIN32)
  target_sources(kiln PRIVATE utf8.manifest)
endif()
