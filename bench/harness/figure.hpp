// What is measured, and its form as JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

/// One phase of one call, timed by itself.
struct Phase {
  std::string name;
  int call = 0;                    // from 1
  double host_microseconds = 0;    // until eval() returned
  double device_microseconds = 0;  // in kernels, by the profiler
};

/// One workload as one library does it. Zero stands for what was not measured.
struct Figure {
  std::string workload{};
  std::string by = "Kiln";
  std::string error{};  // why there is no time
  double microseconds = 0;
  double host_microseconds = 0;
  double first_microseconds = 0;  // the first call, which compiles
  double flops = 0;
  int64_t bytes = 0;  // of the inputs and outputs, each counted once
  int64_t launches = 0;
  int64_t late_compiles = 0;  // kernels built while timing
  int64_t peak_bytes = 0;     // on the device
  int64_t host_peak_bytes = 0;
  int64_t node_bytes = 0;  // of the host's memory, for each node of a graph
  bool fresh = false;      // made in a process of its own, with empty caches
  std::vector<Phase> phases{};
};

/// Where a run is made, and what it is going to time.
struct Setup {
  std::string device{}, platform{}, driver{};
  bool gpu = false;
  bool smoke = false;
  std::vector<std::string> workloads{};
};

// Programs pass these to each other as one line of JSON each.
void send(const Figure& figure);
void send(const Setup& setup);
std::optional<Figure> parse_figure(const std::string& line);
std::optional<Setup> parse_setup(const std::string& line);

/// The text of a result file that holds this one run.
std::string result_file(const Setup& setup, const std::vector<Figure>& figures);

}  // namespace bench
