# scripts/test installs these three. Without one of them, the cases that assemble are skipped.
find_program(KILN_CLANG clang-16)
find_file(KILN_LIBCLC nvptx64--nvidiacl.bc PATHS /usr/lib/clc)
file(GLOB from_pypi ${PROJECT_SOURCE_DIR}/build/python/lib/*/site-packages/nvidia/*/bin)
find_program(KILN_PTXAS ptxas HINTS ${from_pypi})
foreach(tool KILN_CLANG KILN_LIBCLC KILN_PTXAS)
  target_compile_definitions(${name} PRIVATE ${tool}="${${tool}}")
endforeach()
