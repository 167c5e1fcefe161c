# The driver that scripts/kernel-diff runs programs on, and the tests of that script and scripts/fit-tiles.

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

add_library(standin MODULE ${CMAKE_CURRENT_LIST_DIR}/driver.cpp)
target_compile_features(standin PRIVATE cxx_std_20)
target_include_directories(standin SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})

find_package(Python3 3.10 QUIET)
if(NOT TARGET kiln_bench OR NOT Python3_FOUND)
  return()
endif()

kiln_add_test(standin_kernel_diff LABELS unsanitized COMMAND ${CMAKE_COMMAND} -E env
  PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts DRIVER=$<TARGET_FILE:standin> PROGRAMS=$<TARGET_FILE_DIR:kiln_bench>
  ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_LIST_DIR}/kernel_diff_test.py)

# scripts/test installs SciPy there.
set(python ${PROJECT_SOURCE_DIR}/build/python/bin/python)
execute_process(COMMAND ${python} -c "import scipy" RESULT_VARIABLE no_scipy OUTPUT_QUIET ERROR_QUIET)
if(no_scipy OR NOT TARGET kiln)
  kiln_skip_test(standin_fit_tiles "SciPy and the kiln command")
else()
  kiln_add_test(standin_fit_tiles LABELS unsanitized COMMAND ${CMAKE_COMMAND} -E env
    PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts DRIVER=$<TARGET_FILE:standin> KILN=$<TARGET_FILE:kiln>
    OMP_NUM_THREADS=1 ${python} -B ${CMAKE_CURRENT_LIST_DIR}/fit_tiles_test.py)
endif()
