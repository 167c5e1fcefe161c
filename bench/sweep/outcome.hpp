// What became of one program, and its form as JSON.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench::sweep {

/// A program may be so much slower than unfused.
inline constexpr double slowdown_allowed = 1.05;

/// Times are in microseconds. Zero stands for what was not measured.
struct Outcome {
  int number = 0;
  std::string kind{}, program{}, plan{};
  std::string error{};
  int64_t bytes = 0;
  double flops = 0;
  int64_t launches = 0, peak_bytes = 0;
  double rounding = 0;  // the largest error, as a share of what is allowed
  double fused = 0, unfused = 0;
  double launch = 0, moving = 0, computing = 0;  // the parts of the bound
  std::vector<double> slowdowns{};               // of a suspect: fused over unfused in each further round, ascending
  int64_t compiles = 0;                          // for the program, its twins and its check
  double seconds = 0;                            // likewise

  double bound() const { return launch + std::max(moving, computing); }
  double share() const { return bound() / fused; }
  bool memory_bound() const { return moving >= std::max(launch, computing); }
  double slowdown() const { return slowdowns.empty() ? fused / unfused : slowdowns[slowdowns.size() / 2]; }
};

/// One line, with the share and the slowdown worked out.
std::string to_json_line(const Outcome& outcome);
std::optional<Outcome> parse_outcome(const std::string& line);

}  // namespace bench::sweep
