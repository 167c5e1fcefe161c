// The frame of a C++ peer's program: `kiln_peer_NAME DEVICE WORKLOAD...` sends a figure for each workload, at the
// sizes for a CPU. A peer may keep its outputs from call to call.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "../harness/figure.hpp"
#include "../harness/timing.hpp"

namespace bench {

inline constexpr int stream_side = 4096, stream_length = stream_side * stream_side, gemm_side = 1024;

/// Each returns the microseconds of a call.
using PeerWorkloads = std::map<std::string, std::function<double(const std::string& device)>>;

inline double time_peer(const std::function<void()>& call, const std::function<void()>& wait, int calls = 20) {
  call();
  wait();
  return time_calls(call, wait, calls).microseconds;
}

inline int run_peer(const char* peer, const PeerWorkloads& workloads, int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: " << argv[0] << " DEVICE WORKLOAD...\n";
    return EXIT_FAILURE;
  }
  for (int i = 2; i < argc; ++i) {
    Figure figure{argv[i], peer};
    try {
      const auto found = workloads.find(figure.workload);
      if (found == workloads.end()) {
        figure.error = "no such workload";
      } else {
        figure.microseconds = found->second(argv[1]);
      }
    } catch (const std::exception& error) {
      figure.error = error.what();
    }
    send(figure);
  }
  return EXIT_SUCCESS;
}

}  // namespace bench
