// What the command line asks of a sweep.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bench::sweep {

struct Options {
  std::string program;  // how to start this program again
  std::string device;   // as KILN_DEVICE
  uint64_t seed = 1;
  int count = 300;
  std::vector<int> only;  // the numbers of programs
  std::vector<std::string> kinds;
  int64_t most_elements = 100'000'000;
  unsigned seconds = 0;  // after which no program starts; 0 for never
  unsigned timeout_seconds = 60;
  unsigned jobs = 1;
  bool list = false, once = false, untimed = false, explain = false, json = false, worker = false;
};

}  // namespace bench::sweep
