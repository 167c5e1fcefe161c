target_sources(${name} PRIVATE ${CMAKE_CURRENT_LIST_DIR}/tensors.cpp)
if(TARGET kiln_test_headers)
  target_precompile_headers(${name} REUSE_FROM kiln_test_headers)
endif()
