target_compile_definitions(${name} PRIVATE KILN_GOLDEN_FOLDER="${CMAKE_CURRENT_LIST_DIR}/golden")
