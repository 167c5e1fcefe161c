# The driver that scripts/kernel-diff runs programs on, and the test of that script's parts.

find_package(Python3 3.10 QUIET)
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT TARGET kiln_bench OR NOT Python3_FOUND)
  return()
endif()

add_library(standin MODULE ${CMAKE_CURRENT_LIST_DIR}/driver.cpp)
target_compile_features(standin PRIVATE cxx_std_20)
target_include_directories(standin SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})

kiln_add_test(standin_kernel_diff LABELS unsanitized COMMAND ${CMAKE_COMMAND} -E env
  PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts DRIVER=$<TARGET_FILE:standin> PROGRAMS=$<TARGET_FILE_DIR:kiln_bench>
  ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_LIST_DIR}/kernel_diff_test.py)
