target_link_libraries(${name} PRIVATE kiln_diagnosis)
