# Programs as a user would write them. One that needs a further library is built where that library is found.

find_package(CLI11 REQUIRED)
find_package(ZLIB)
find_package(PNG)
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PCRE2 IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)

function(add_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE kiln::compiled CLI11::CLI11 ${ARGN})
endfunction()

add_example(fusion_demo fusion_demo.cpp)
add_example(option_pricing option_pricing.cpp)

add_example(char_rnn char_rnn/main.cpp)
target_compile_definitions(char_rnn PRIVATE KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

if(PNG_FOUND)
  target_link_libraries(fusion_demo PRIVATE PNG::PNG)
  target_compile_definitions(fusion_demo PRIVATE FUSION_DEMO_PNG)
  add_example(waves waves.cpp PNG::PNG)
  add_example(wind_tunnel wind_tunnel.cpp PNG::PNG)
  if(TARGET kiln::fft)
    add_example(turbulence turbulence.cpp PNG::PNG kiln::fft)
  endif()
endif()

if(PCRE2_FOUND)
  add_example(chat chat/main.cpp PkgConfig::PCRE2 nlohmann_json::nlohmann_json)
endif()

if(ZLIB_FOUND)
  add_example(convnet convnet/main.cpp ZLIB::ZLIB)
  if(MPI_CXX_FOUND)
    target_link_libraries(convnet PRIVATE MPI::MPI_CXX)
    target_compile_definitions(convnet PRIVATE CONVNET_MPI)
  endif()
endif()
