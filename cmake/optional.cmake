# The optional parts. Part NAME is the header <kiln/NAME.hpp>, the target kiln::NAME and the pkg-config module kiln-NAME.
# Each is all headers, so an installed Kiln has it wherever its dependency is found, even if it was built without.
# The dependencies' own CMake files are passed over: Debian's for libzip fail without its programs.

set(kiln_optional_parts)

# NEEDS names the dependency, and PACKAGE is Debian's name for it. It is found by its HEADER, perhaps in a SUBFOLDER, and
# by any of the names in LIBRARY, unless it is all headers too. MODULE is its name to pkg-config, if it has one.
# Sets kiln_NAME_FOUND, kiln_NAME_NEEDS, kiln_NAME_PACKAGE, kiln_NAME_MODULE, and kiln_NAME_ADVICE for one who lacks it.
function(kiln_optional_part part)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "NEEDS;PACKAGE;HEADER;SUBFOLDER;MODULE" "LIBRARY")
  string(TOUPPER KILN_${its_NEEDS} prefix)
  find_path(${prefix}_INCLUDE_DIR ${its_HEADER} PATH_SUFFIXES ${its_SUBFOLDER})
  set(settings ${prefix}_INCLUDE_DIR)
  set(libraries)
  if(its_LIBRARY)
    find_library(${prefix}_LIBRARY NAMES ${its_LIBRARY})
    list(APPEND settings ${prefix}_LIBRARY)
    set(libraries ${${prefix}_LIBRARY})
  endif()
  set(found TRUE)
  foreach(setting IN LISTS settings)
    if(NOT ${setting})
      set(found FALSE)
    endif()
  endforeach()

  if(found AND NOT TARGET kiln::${part})
    get_target_property(installed kiln::kiln IMPORTED)
    if(installed)
      add_library(kiln::${part} INTERFACE IMPORTED)
    else()
      add_library(kiln::${part} INTERFACE IMPORTED GLOBAL)
    endif()
    target_include_directories(kiln::${part} INTERFACE ${${prefix}_INCLUDE_DIR})
    target_link_libraries(kiln::${part} INTERFACE kiln::kiln ${libraries})
  endif()

  list(JOIN settings " and " settings)
  set(kiln_optional_parts ${kiln_optional_parts} ${part} PARENT_SCOPE)
  set(kiln_${part}_FOUND ${found} PARENT_SCOPE)
  foreach(fact NEEDS PACKAGE MODULE)
    set(kiln_${part}_${fact} "${its_${fact}}" PARENT_SCOPE)
  endforeach()
  set(kiln_${part}_ADVICE "kiln::${part} needs ${its_NEEDS}: install it (${its_PACKAGE}), or set ${settings}." PARENT_SCOPE)
endfunction()

# A new part also needs tests/package/consumer/NAME.cpp, and its package in scripts/setup.sh and docs/install.md.
kiln_optional_part(linalg NEEDS LAPACKE PACKAGE liblapacke-dev HEADER lapacke.h LIBRARY lapacke MODULE lapacke)
kiln_optional_part(npz NEEDS libzip PACKAGE libzip-dev HEADER zip.h LIBRARY zip libzip MODULE "libzip >= 1.6")
kiln_optional_part(fft NEEDS VkFFT PACKAGE libvkfft-dev HEADER vkFFT.h SUBFOLDER vkFFT)
