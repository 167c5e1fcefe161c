target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
