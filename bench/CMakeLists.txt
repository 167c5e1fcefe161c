# kiln_bench times Kiln; the programs of peers/ time other C++ libraries by the same method.

if(NOT UNIX)
  return()  # its workers are POSIX processes
endif()

find_package(CLI11 REQUIRED)

add_library(kiln_bench_timing STATIC
  harness/bare_copy.cpp harness/bare_device.cpp harness/figure.cpp harness/timing.cpp)
target_compile_features(kiln_bench_timing PRIVATE cxx_std_20)
target_compile_definitions(kiln_bench_timing PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(kiln_bench_timing PUBLIC OpenCL::OpenCL PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

# The part of the sweep that its test shares.
add_library(kiln_bench_programs OBJECT
  sweep/dice.cpp sweep/draft.cpp sweep/kinds.cpp sweep/print.cpp sweep/program.cpp sweep/report.cpp sweep/verify.cpp)
target_link_libraries(kiln_bench_programs PUBLIC kiln::compiled)

file(GLOB_RECURSE workloads CONFIGURE_DEPENDS workloads/*.cpp)
add_executable(kiln_bench main.cpp ${workloads}
  harness/bench.cpp harness/check.cpp harness/child.cpp harness/fresh.cpp harness/openblas.cpp
  harness/supervisor.cpp harness/table.cpp harness/worker.cpp
  sweep/outcome.cpp sweep/sweep.cpp sweep/trial.cpp sweep/yardsticks.cpp)
target_link_libraries(kiln_bench PRIVATE kiln::compiled kiln_bench_programs kiln_bench_timing CLI11::CLI11
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
if(TARGET kiln::fft)
  target_link_libraries(kiln_bench PRIVATE kiln::fft)
endif()
set_source_files_properties(workloads/host_layers.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(kiln_bench PRIVATE $<TARGET_NAME_IF_EXISTS:kiln::linalg>)

add_subdirectory(peers)

if(KILN_BUILD_TESTS)
  add_test(NAME bench_smoke COMMAND kiln_bench --smoke small chain softmax mlp_step sum_of_3 mandelbrot_scan)
  add_test(NAME bench_smoke_large COMMAND kiln_bench --smoke)
  add_executable(bench_sweep_test sweep/sweep_test.cpp)
  target_link_libraries(bench_sweep_test PRIVATE kiln_bench_programs kiln_test_main)
  add_test(NAME bench_sweep_test COMMAND bench_sweep_test)
  add_test(NAME bench_sweep_smoke COMMAND kiln_bench sweep --count 2 --max-elements 2000 --timeout 0)
  set_tests_properties(bench_smoke bench_smoke_large bench_sweep_test bench_sweep_smoke
    PROPERTIES ENVIRONMENT KILN_CACHE_DIR=off LABELS unsanitized)
  set_tests_properties(bench_smoke_large PROPERTIES LABELS large)
  find_package(Python3 3.10 QUIET)
  if(Python3_FOUND)
    add_test(NAME bench_evidence COMMAND Python3::Interpreter -B -m unittest bench.evidence.evidence_test
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endif()
