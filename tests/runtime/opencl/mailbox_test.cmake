target_compile_definitions(${name} PRIVATE CL_USE_DEPRECATED_OPENCL_1_2_APIS)
target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
