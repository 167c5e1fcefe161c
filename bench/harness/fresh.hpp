// A first call is only a first call in a new process that finds every cache empty.
#pragma once

#include <map>
#include <string>

#include "figure.hpp"
#include "options.hpp"

namespace bench {

using Variables = std::map<std::string, std::string>;

/// Empty caches for Kiln, PoCL and NVIDIA's driver, for as long as this lives.
class Caches {
 public:
  Caches();
  ~Caches();
  Caches(const Caches&) = delete;
  Caches& operator=(const Caches&) = delete;

  /// The environment that makes a process use them.
  Variables variables() const;

 private:
  std::string folder_;
};

/// Runs one workload on the current device, and returns its figure. Throws if it fails.
Figure run_in_new_process(Options options, const std::string& workload, const Variables& variables);

}  // namespace bench
