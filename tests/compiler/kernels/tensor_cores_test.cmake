# scripts/test installs these. Without one of them, the cases that assemble are skipped.
find_program(KILN_CLANG clang-16)
find_file(KILN_LIBCLC nvptx64--nvidiacl.bc PATHS /usr/lib/clc)
file(GLOB from_pypi ${PROJECT_SOURCE_DIR}/build/python/lib/*/site-packages/nvidia/cu13/bin)
file(GLOB from_pypi_12 ${PROJECT_SOURCE_DIR}/build/python/lib/*/site-packages/nvidia/cuda_nvcc/bin)
find_program(KILN_PTXAS ptxas HINTS ${from_pypi})
# CUDA 13's no longer knows the V100.
find_program(KILN_PTXAS_12 ptxas PATHS ${from_pypi_12} NO_DEFAULT_PATH)
foreach(tool KILN_CLANG KILN_LIBCLC KILN_PTXAS KILN_PTXAS_12)
  target_compile_definitions(${name} PRIVATE ${tool}="${${tool}}")
endforeach()
