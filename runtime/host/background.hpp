// Work on a thread of its own.
#pragma once

#include <functional>
#include <future>
#include <utility>

namespace kiln::detail {

/// Where no thread can be started, whoever waits for the work does it.
inline std::future<void> in_background(std::function<void()> work) {
  return std::async(std::launch::async | std::launch::deferred, std::move(work));
}

}  // namespace kiln::detail
