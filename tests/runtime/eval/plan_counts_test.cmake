# It counts plans and builds over thousands of sizes, so it runs on the stand-in driver, as each of its devices.
set_tests_properties(${name} PROPERTIES COST 100)  # long, so it starts first
if(NOT TARGET standin)
  return()
endif()
add_dependencies(${name} standin)
set(vendors ${CMAKE_CURRENT_BINARY_DIR}/standin_vendors)
file(GENERATE OUTPUT ${vendors}/standin.icd CONTENT "$<TARGET_FILE:standin>\n")
set(standing_in OCL_ICD_VENDORS=${vendors}/ OCL_ICD_FILENAMES= KILN_DEVICE= STANDIN_LOG=/dev/null)
set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ${standing_in} STANDIN_DEVICE=h100)
foreach(device gpu cpu)
  kiln_add_test(${name}_${device} LABELS unsanitized COMMAND ${name})
  set_property(TEST ${name}_${device} APPEND PROPERTY ENVIRONMENT ${standing_in} STANDIN_DEVICE=${device})
endforeach()
