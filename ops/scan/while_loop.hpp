// Loops that end when the device finds that they should.
#pragma once

#include <functional>
#include <optional>

#include "../core/array.hpp"

namespace kiln {

struct WhileOptions {
  std::optional<int64_t> max_steps{};  // needed within another loop, and for a gradient within vmap()
};

/// Repeats `body` while `condition`, one boolean, holds, and gives the last carry. Each is called once, on
/// placeholders, as the body of scan() is. The first step is computed even if the condition fails at once.
///
/// With `max_steps` of at most 256 the host does not wait. Otherwise it reads one flag after each round of 32 to 256
/// steps. The steps that are left of a round take their time, and change nothing.
KILN_INLINE Arrays while_loop(const std::function<Array(const Arrays&)>& condition,
                              const std::function<Arrays(const Arrays&)>& body, const Arrays& carry,
                              WhileOptions options = {});

}  // namespace kiln
