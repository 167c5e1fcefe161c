# The target headers_alone compiles each header of the project as the first and only include of a file.
# scripts/alone.py checks the same files in less time, and takes their flags from here.
# It needs all that any header does: MPI, zlib, libpng, PCRE2, CLI11 and the optional parts' dependencies too.

file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/*.hpp)
foreach(folder IN LISTS library_folders ITEMS bench examples tests tools)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${folder}/*.hpp)
  list(APPEND headers ${found})
endforeach()
list(FILTER headers EXCLUDE REGEX "/definitions\\.hpp$")  # lists of .ipp files, each of which is a unit already

add_library(headers_alone OBJECT EXCLUDE_FROM_ALL)
foreach(header IN LISTS headers)
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/headers/${header}.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "#include <${header}>\n")
  target_sources(headers_alone PRIVATE ${unit})
endforeach()
target_link_libraries(headers_alone PRIVATE kiln::compiled Catch2::Catch2 $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
foreach(part IN LISTS kiln_optional_parts)
  target_link_libraries(headers_alone PRIVATE $<TARGET_NAME_IF_EXISTS:kiln::${part}>)
endforeach()
