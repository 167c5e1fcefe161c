# The optional target kiln::npz, for <kiln/npz.hpp>. That header is all of it, so an installed Kiln has it wherever libzip
# is found, even if it was built without. libzip's own CMake files are passed over: Debian's fail without its programs.

find_path(KILN_LIBZIP_INCLUDE_DIR zip.h)
find_library(KILN_LIBZIP_LIBRARY NAMES zip libzip)
set(kiln_npz_FOUND FALSE)
set(kiln_npz_ADVICE "kiln::npz needs libzip: install it (libzip-dev), or set KILN_LIBZIP_INCLUDE_DIR and KILN_LIBZIP_LIBRARY.")

if(KILN_LIBZIP_INCLUDE_DIR AND KILN_LIBZIP_LIBRARY)
  set(kiln_npz_FOUND TRUE)
  if(NOT TARGET kiln::npz)
    get_target_property(kiln_is_installed kiln::kiln IMPORTED)
    if(kiln_is_installed)
      add_library(kiln::npz INTERFACE IMPORTED)
    else()
      add_library(kiln::npz INTERFACE IMPORTED GLOBAL)
    endif()
    target_include_directories(kiln::npz INTERFACE ${KILN_LIBZIP_INCLUDE_DIR})
    target_link_libraries(kiln::npz INTERFACE kiln::kiln ${KILN_LIBZIP_LIBRARY})
  endif()
endif()
