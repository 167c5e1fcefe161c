# A program for each C++ library that is installed. None is built until the target kiln_bench_peers is asked for.

add_custom_target(kiln_bench_peers)

function(add_peer name)
  add_executable(kiln_peer_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(kiln_peer_${name} PRIVATE kiln_bench_timing ${ARGN})
  target_compile_features(kiln_peer_${name} PRIVATE cxx_std_17)
  add_dependencies(kiln_bench_peers kiln_peer_${name})
endfunction()

find_package(Eigen3 3.4 QUIET NO_MODULE)
find_package(OpenMP QUIET)
if(Eigen3_FOUND AND OpenMP_CXX_FOUND)
  add_peer(eigen Eigen3::Eigen OpenMP::OpenMP_CXX)
  # GCC 12 warns of its own AVX-512 intrinsics.
  target_compile_options(kiln_peer_eigen PRIVATE -O3 -march=native
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
endif()

find_library(KILN_CLBLAST_LIBRARY clblast)
find_path(KILN_CLBLAST_INCLUDE_DIR clblast_c.h)
if(KILN_CLBLAST_LIBRARY AND KILN_CLBLAST_INCLUDE_DIR)
  add_peer(clblast ${KILN_CLBLAST_LIBRARY})
  target_include_directories(kiln_peer_clblast SYSTEM PRIVATE ${KILN_CLBLAST_INCLUDE_DIR})
endif()

find_path(KILN_VIENNACL_INCLUDE_DIR viennacl/vector.hpp)
if(KILN_VIENNACL_INCLUDE_DIR)
  add_peer(viennacl)
  target_include_directories(kiln_peer_viennacl SYSTEM PRIVATE ${KILN_VIENNACL_INCLUDE_DIR})
  target_compile_definitions(kiln_peer_viennacl PRIVATE VIENNACL_WITH_OPENCL)
endif()
