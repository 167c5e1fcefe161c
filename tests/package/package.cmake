# Kiln as others take it in: each way builds the program in consumer/ outside the checkout, and runs it.

set(found_parts "")
set(needs)
foreach(part IN LISTS kiln_optional_parts)
  list(APPEND needs ${kiln_${part}_NEEDS}=${kiln_${part}_PACKAGE})
  if(kiln_${part}_FOUND)
    string(APPEND found_parts " ${part}")
  endif()
endforeach()

function(kiln_add_package_test way)
  kiln_add_test(package_${way} LABELS package COMMAND
    ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR} BUILD=${PROJECT_BINARY_DIR}
                            LIBDIR=${CMAKE_INSTALL_LIBDIR} "PARTS=${found_parts}"
                            bash ${CMAKE_CURRENT_LIST_DIR}/check ${way} ${ARGN})
  set_tests_properties(package_${way} PROPERTIES COST 100)  # long, so they start first
endfunction()

include(GNUInstallDirs)
kiln_add_package_test(find_package ${KILN_BUILD_TOOLS})
kiln_add_package_test(without_parts ${needs})
kiln_add_package_test(add_subdirectory)
set_tests_properties(package_add_subdirectory PROPERTIES LABELS "package;large")  # it builds the library once more

find_package(Git QUIET)
if(Git_FOUND)
  kiln_add_package_test(fetch_content)
else()
  kiln_skip_test(package_fetch_content Git)
endif()

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  kiln_add_package_test(cpack_and_pkg_config)
else()
  kiln_skip_test(package_cpack_and_pkg_config pkg-config)
endif()
