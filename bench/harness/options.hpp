// What the command line asks for.
#pragma once

#include <string>
#include <vector>

namespace bench {

struct Options {
  std::string program;             // how to start this program again
  std::vector<std::string> names;  // of workloads and groups; none stands for all that suit the device
  std::string device;              // as KILN_DEVICE
  bool no_bare = false;
  bool smoke = false;
  bool once = false;  // make only the first call of Kiln's program: for the kernels that it generates
  bool keep_caches = false;
  bool explain = false;
  bool json = false;
  unsigned timeout_seconds = 300;
};

}  // namespace bench
