# The portable kernels once more on a simulated device, which finds races and stray accesses. It always exits with 0.
find_program(KILN_OCLGRIND oclgrind)
if(KILN_OCLGRIND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  kiln_add_test(${name}_oclgrind COMMAND ${KILN_OCLGRIND} --data-races $<TARGET_FILE:${name}> "[oclgrind]")
  set_tests_properties(${name}_oclgrind PROPERTIES
    FAIL_REGULAR_EXPRESSION "data race|Invalid (read|write)|divergence|OCLGRIND FATAL|Unaligned")
endif()

if(TARGET kiln)
  kiln_add_test(tools_tune COMMAND kiln tune 2x8x8x8)
  set_tests_properties(tools_tune PROPERTIES
    ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/tune_cache
    PASS_REGULAR_EXPRESSION "2x8x8x8 +[a-z]+_[0-9]+x[0-9]+x[0-9]+ +[0-9]")
endif()
