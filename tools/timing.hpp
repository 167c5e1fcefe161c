// How `kiln tune` times its candidates, and what it finds.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <kiln/kiln.hpp>
#include <limits>
#include <string>

#include "json.hpp"

namespace kiln::tool {

struct Finding {
  std::string winner;
  double seconds = 0, untuned_seconds = 0;
  Json candidates = Json::object();  // the seconds of each
};

/// Of one call: the best of three batches. One that is hopeless against `to_beat` gets one call.
inline double seconds_of(const std::function<Array()>& compute,
                         double to_beat = std::numeric_limits<double>::infinity()) {
  const auto batch = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) eval(compute());
    kiln::sync();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  batch(1);  // compiles
  const double once = batch(1);
  if (once > 1e-3 && once > 2 * to_beat) return once;
  const int calls = static_cast<int>(std::clamp(5e-3 / once, 1.0, 200.0));
  return std::min({batch(calls), batch(calls), batch(calls)});
}

}  // namespace kiln::tool
