# Jobs of two ranks, kept on the loopback. They are skipped where there is no MPI.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(NOT MPI_CXX_FOUND OR NOT MPIEXEC_EXECUTABLE)
  kiln_skip_test(mpi MPI)
  return()
endif()

add_executable(mpi_ranks ${CMAKE_CURRENT_LIST_DIR}/ranks.cpp)
target_link_libraries(mpi_ranks PRIVATE kiln::compiled MPI::MPI_CXX)

# A second argument is the message with which the job must end. docs/mpi.md gives the reason for HWLOC_COMPONENTS.
function(add_mpi_test scene)
  kiln_add_test(mpi_${scene} LABELS unsanitized COMMAND ${CMAKE_COMMAND} -E env
    OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_COMPONENTS=-opencl
    ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:mpi_ranks> ${scene})
  set_tests_properties(mpi_${scene} PROPERTIES TIMEOUT 300)
  if(ARGC GREATER 1)
    set_tests_properties(mpi_${scene} PROPERTIES PASS_REGULAR_EXPRESSION ${ARGV1})
  endif()
endfunction()

add_mpi_test(collectives)
add_mpi_test(buckets)
set_property(TEST mpi_buckets APPEND PROPERTY ENVIRONMENT POCL_MEMORY_LIMIT=1)
add_mpi_test(training)
add_mpi_test(one_throws "rank 1: the disk is on fire")
add_mpi_test(one_leaves "the ranks disagree")
add_mpi_test(shapes_differ "the ranks disagree: this one is at `all_reduce f32")
