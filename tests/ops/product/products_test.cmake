if(TARGET kiln)
  kiln_add_test(tools_tune COMMAND kiln tune 2x8x8x8)
  set_tests_properties(tools_tune PROPERTIES
    ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/tune_cache
    PASS_REGULAR_EXPRESSION "2x8x8x8 +[a-z]+_[0-9]+x[0-9]+x[0-9]+ +[0-9]")
endif()
