# The folders mirror the library's. ops/io/files_test.cpp becomes the program ops_io_files_test, and a test of that name.
# Its cases tagged [large] become a second test with that label.
# A case tagged [threads] gives the program the label that ThreadSanitizer runs.
# Cases tagged [oclgrind] run on that simulator too.
# Cases tagged [tensor_cores], [ptxas] or [weights] need those, and so are a test of their own, which can be skipped.
# A program with a line that starts "// Needs no device" runs with every OpenCL driver hidden.
# A program that includes an optional part links it, and is skipped where that is missing.
# A file FOLDER/NAME_test.cmake may add to the target and the test, both `${name}`.

find_package(Catch2 REQUIRED)

# Tests do not wait on their own arithmetic, and build three times as fast unoptimised.
add_compile_options($<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)

set(skipped 77)  # the exit status of a test that cannot run here

add_library(kiln_test_main STATIC support/main.cpp)
target_compile_definitions(kiln_test_main PRIVATE KILN_SKIPPED=${skipped})
target_link_libraries(kiln_test_main PUBLIC Catch2::Catch2)

add_compile_definitions(KILN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

if(NOT KILN_INCREMENTAL)
  file(CONFIGURE OUTPUT precompiled.cpp CONTENT "int main() {}\n")
  add_executable(kiln_test_headers ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(kiln_test_headers PRIVATE kiln::compiled Catch2::Catch2)
  target_precompile_headers(kiln_test_headers PRIVATE support/precompiled.hpp)
endif()

# Kiln's disk cache is off, so that no test depends on another, or fills the user's.
function(kiln_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "LABELS;COMMAND")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" ENVIRONMENT KILN_CACHE_DIR=off TIMEOUT 1200
    SKIP_RETURN_CODE ${skipped})
endfunction()

# Stands in CTest's summary for tests that `lacking` keeps from being built or run.
function(kiln_skip_test name lacking)
  kiln_add_test(${name} LABELS unsanitized COMMAND ${CMAKE_COMMAND} -E echo "Skipped: it needs ${lacking}.")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

# Builds `source`, with the optional parts that its `text` includes. If one of those is missing, a skipped test stands in.
function(kiln_add_test_program name source text)
  set(libraries kiln::compiled)
  foreach(part IN LISTS kiln_optional_parts)
    if(text MATCHES "#include <kiln/${part}.hpp>")
      if(NOT kiln_${part}_FOUND)
        kiln_skip_test(${name} ${kiln_${part}_NEEDS})
        return()
      endif()
      list(APPEND libraries kiln::${part})
    endif()
  endforeach()
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${libraries})
  # Checking each pointer takes a third of the time to compile. It is for the library, of which an optional part is
  # compiled only here.
  if(KILN_ASAN AND libraries STREQUAL kiln::compiled)
    target_compile_options(${name} PRIVATE -fno-sanitize=null,alignment,pointer-overflow,vptr)
  endif()
endfunction()

# Runs a program's `cases` once more on a simulated device, with any further arguments as its environment. Oclgrind
# reports races and stray accesses, but exits with 0; and it cannot run an inlined function with restrict parameters.
find_program(KILN_OCLGRIND oclgrind)
function(kiln_add_oclgrind_test program cases)
  if(NOT KILN_OCLGRIND)
    kiln_skip_test(${program}_oclgrind Oclgrind)
    return()
  endif()
  kiln_add_test(${program}_oclgrind LABELS unsanitized COMMAND ${CMAKE_COMMAND} -E env ${ARGN}
    ${KILN_OCLGRIND} --data-races --build-options -Drestrict= $<TARGET_FILE:${program}> ${cases})
  set_tests_properties(${program}_oclgrind PROPERTIES
    FAIL_REGULAR_EXPRESSION "data race|Invalid (read|write)|divergence|OCLGRIND FATAL|Unaligned")
endfunction()

include(standin/standin.cmake)

find_package(Python3 3.10 QUIET)
if(Python3_FOUND)
  kiln_add_test(fit_costs LABELS unsanitized COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/fit_costs_test.py)
endif()

add_custom_target(threads_tests)
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp *_test.cmake)
list(FILTER test_files INCLUDE REGEX "\\.cpp$")
if(NOT TARGET kiln_diagnosis)
  list(FILTER test_files EXCLUDE REGEX "^tools/")
endif()
if(WIN32)  # these put their own functions before the driver's, which takes POSIX's dlsym
  list(FILTER test_files EXCLUDE REGEX "/(faults|load_faults|probes|emulated_mma|courier|mailbox|timing_queue|named_targets)_test\\.cpp$")
endif()
foreach(file IN LISTS test_files)
  string(REGEX REPLACE "\\.cpp$" "" stem ${file})
  string(REPLACE "/" "_" name ${stem})
  file(READ ${file} text)
  kiln_add_test_program(${name} ${file} "${text}")
  if(NOT TARGET ${name})
    continue()
  endif()
  target_link_libraries(${name} PRIVATE kiln_test_main)
  # Catch2 2 runs hidden cases under any filter that does not exclude them.
  kiln_add_test(${name} COMMAND ${name} "~[.]~[large]~[tensor_cores]~[ptxas]~[weights]")
  foreach(need tensor_cores ptxas weights)
    file(STRINGS ${file} needed REGEX "\\[${need}\\]")
    if(needed)
      kiln_add_test(${name}_${need} LABELS unsanitized COMMAND ${name} "[${need}]~[large]")
    endif()
  endforeach()

  file(STRINGS ${file} threads REGEX "\\[threads\\]")
  if(threads)
    set_tests_properties(${name} PROPERTIES LABELS threads)
    add_dependencies(threads_tests ${name})
  endif()
  file(STRINGS ${file} simulated REGEX "\\[oclgrind\\]")
  if(simulated)
    kiln_add_oclgrind_test(${name} "[oclgrind]")
  endif()
  file(STRINGS ${file} large REGEX "\\[large\\]")
  if(large)
    kiln_add_test(${name}_large LABELS large COMMAND ${name} "[large]")
    set_tests_properties(${name}_large PROPERTIES RUN_SERIAL ON)
  endif()

  file(STRINGS ${file} on_paper REGEX "^// Needs no device")
  if(on_paper)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT OCL_ICD_VENDORS=${CMAKE_CURRENT_BINARY_DIR}/none OCL_ICD_FILENAMES=)
  endif()

  include(${stem}.cmake OPTIONAL RESULT_VARIABLE own_settings)
  if(TARGET kiln_test_headers AND NOT own_settings)
    target_precompile_headers(${name} REUSE_FROM kiln_test_headers)
  endif()
endforeach()

include(docs/blocks.cmake)
include(mpi/ranks.cmake)
include(headers/alone.cmake)
if(UNIX AND KILN_INSTALL)
  include(package/package.cmake)
endif()
