// The check that the numbers given to a rule, a group or a schedule make sense.
#pragma once

#include <initializer_list>
#include <limits>
#include <string_view>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"

namespace kiln::detail {

struct NumberSetting {
  std::string_view name;
  double value;
  double limit = std::numeric_limits<double>::infinity();
};

inline void check_settings(std::string_view op, std::initializer_list<NumberSetting> settings) {
  for (const auto& [name, value, limit] : settings) {
    if (!(value >= 0 && value < limit)) {
      throw Error(formatted("{}: {} must lie in [0, {}), and {} does not", op, name, limit, value));
    }
  }
}

}  // namespace kiln::detail
