// What a workload is, and what it is handed to measure itself with.
#pragma once

#include <cstdint>
#include <functional>
#include <kiln/kiln.hpp>
#include <string>
#include <utility>
#include <vector>

#include "figure.hpp"
#include "options.hpp"

namespace bench {

using kiln::Array;
using kiln::Arrays;

/// Work for Kiln to be timed on.
struct Job {
  std::function<Arrays()> build;             // makes the lazy results anew; a timed call is eval(build())
  std::function<void(const Arrays&)> check;  // throws unless the first call's results are right
  Arrays inputs{};                           // for counting bytes
  double flops = 0;
  int calls = 20;          // in a batch
  bool one_batch = false;  // for work that differs from call to call, so that a second batch would time other work
};

class Bench {
 public:
  Bench(const Options& options, std::string workload) : options_(options), workload_(std::move(workload)) {}

  const Options& options() const { return options_; }

  /// The size that the workload is defined with, or a small one in a smoke run.
  int64_t size(int64_t defined, int64_t smoke) const { return options_.smoke ? smoke : defined; }

  /// The elements of a streaming workload's arrays.
  int64_t stream_length() const { return size(kiln::current_device().is_gpu() ? 1 << 26 : 1 << 24, 1 << 16); }

  /// Checks the job, then times it. Under --once it stops after the first call.
  Figure measure(const Job& job) const;

  /// Reports a figure under the workload's name. A workload may record a yardstick's beside Kiln's.
  void record(Figure figure) const;

 private:
  const Options& options_;
  std::string workload_;
};

/// The devices on which a workload runs as part of its group. By its own name it runs on any.
enum class Suits : uint8_t { any, gpu, cpu, none };

/// Where a workload runs: beside the others, or in a process of its own with empty caches, for its first call's sake.
enum class Process : uint8_t { shared, fresh };

struct Workload {
  std::string name;
  Suits suits;
  std::function<void(const Bench&)> run;
  Process process = Process::shared;
};

struct Group {
  std::string name;
  std::vector<Workload> workloads;
};

/// An evaluated array.
inline Array stored(Array x) {
  kiln::eval(x);
  return x;
}

}  // namespace bench
