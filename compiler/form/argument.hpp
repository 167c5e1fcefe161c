// What a launch passes for one parameter of its kernel.
#pragma once

#include <cstdint>

#include "../base/size.hpp"

namespace kiln::detail {

struct PlanArgument {
  enum class Kind : uint8_t {
    constant,  // `value`
    number,    // `bits`, which are a user's
    buffer,    // buffer `index`, or null for -1. Until memory is planned, the buffer of value `index`
    scalar,    // the graph's scalar `index`; `value` is its twin
    offset,    // `value`, plus the start of the graph's window `index`
    reports,   // where bad indices are reported
    check,     // the place there of the graph's check `value`
  };
  Kind kind = Kind::constant;
  uint8_t size = 8;  // in bytes
  int index = -1;
  Size value = 0;
  int64_t bits = 0;
};

/// The order of a kernel's arguments: widest first, so that no padding counts against the limit on their bytes.
inline bool goes_before(const PlanArgument& a, const PlanArgument& b) { return a.size > b.size; }

}  // namespace kiln::detail
