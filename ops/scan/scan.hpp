// Loops that Kiln sees whole, and can turn into one kernel.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "../core/array.hpp"

namespace kiln {

/// From the body: the next carry, and one step's outputs. From scan(): the last carry, and the outputs stacked.
struct ScanResult {
  Arrays carry, outputs;
};

struct ScanOptions {
  std::optional<int64_t> length{};  // needed where there are no inputs
  bool reverse = false;             // outputs stay aligned with their inputs
};

/// A loop over the first axis of each of `inputs`. The body is called once, on placeholders: reading one, or using one
/// outside, throws. It may use arrays from outside, and gradients reach those too. A random array made in the body is
/// drawn anew at each step.
KILN_INLINE ScanResult scan(const std::function<ScanResult(const Arrays& carry, const Arrays& step_inputs)>& body,
                            const Arrays& carry, const Arrays& inputs, ScanOptions options = {});

namespace detail {

/// Throws, naming `op`, unless a body has kept the shapes and dtypes of its carry. Gives them to weak numbers.
KILN_INLINE void check_carry(std::string_view op, const Arrays& before, Arrays& after);

}  // namespace detail

}  // namespace kiln
