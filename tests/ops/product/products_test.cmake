if(TARGET kiln)
  kiln_add_test(tools_tune COMMAND kiln tune 2x8x8x8)
  set_tests_properties(tools_tune PROPERTIES
    ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/tune_cache
    PASS_REGULAR_EXPRESSION "2x8x8x8 +[a-z]+_[0-9]+x[0-9]+x[0-9]+ +[0-9]")
  kiln_add_test(tools_tune_shapes LABELS unsanitized COMMAND kiln tune --maps-and-rows)
  set_tests_properties(tools_tune_shapes PROPERTIES
    ENVIRONMENT "KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/tune_shapes_cache;KILN_TARGET=shapes=gpu"
    PASS_REGULAR_EXPRESSION "maps +lanes=[0-9].*rows +team=[0-9]")
endif()
