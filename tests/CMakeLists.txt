# One program for each file NAME_test.cpp, built as FOLDER_NAME_test.

find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(kiln_test_main STATIC support/main.cpp)
  target_link_libraries(kiln_test_main PUBLIC Catch2::Catch2)
else()
  add_library(kiln_test_main INTERFACE)
  target_link_libraries(kiln_test_main INTERFACE Catch2::Catch2WithMain)
endif()

# Tests do not wait on their own arithmetic, and build three times as fast unoptimised.
add_compile_options(-O0)

file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(file IN LISTS test_files)
  string(REGEX REPLACE "\\.cpp$" "" name ${file})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE kiln::compiled kiln_test_main)
  add_test(NAME ${name} COMMAND ${name} "~[large]")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "KILN_CACHE_DIR=off")
endforeach()
