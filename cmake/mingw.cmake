# The toolchain with which scripts/test-wine builds for Windows. Its programs need no DLL of MinGW's.

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)

# GNU's archiver and linker take minutes over the sections of unoptimised code. Debian's MinGW ignores -fuse-ld.
set(CMAKE_AR llvm-ar)
set(CMAKE_RANLIB llvm-ranlib)
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/lld.specs CONTENT "*linker:\nld.lld\n")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -fno-use-linker-plugin \"-specs=${CMAKE_BINARY_DIR}/lld.specs\"")

foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
