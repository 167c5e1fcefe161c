// The output of --json.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace kiln::tool {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace kiln::tool
