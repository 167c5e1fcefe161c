# The kiln command.

find_package(CLI11 REQUIRED)

add_executable(kiln main.cpp cache.cpp devices.cpp diff.cpp profile.cpp survey.cpp tune.cpp)
target_link_libraries(kiln PRIVATE kiln::compiled CLI11::CLI11)
