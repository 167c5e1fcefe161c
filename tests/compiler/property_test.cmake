# A sample also runs under Oclgrind, which reports what it finds but exits with 0. It cannot run an inlined
# function that has restrict parameters.
find_program(KILN_OCLGRIND oclgrind)
if(KILN_OCLGRIND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  kiln_add_test(${name}_oclgrind
    COMMAND ${CMAKE_COMMAND} -E env KILN_TEST_SEEDS=16-35
      ${KILN_OCLGRIND} --data-races --build-options -Drestrict= $<TARGET_FILE:${name}>)
  set_tests_properties(${name}_oclgrind PROPERTIES
    FAIL_REGULAR_EXPRESSION "data race|Invalid (read|write)|divergence|OCLGRIND FATAL|Unaligned")
endif()
