// Values as the lines of JSON that programs pass to each other.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace bench {

// An error may quote a driver's log, which need not be UTF-8.
inline std::string text_of(const nlohmann::json& value, int indent = -1) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class T>
std::optional<T> parse(const std::string& line, const char* telling_key) {
  const nlohmann::json value = nlohmann::json::parse(line, nullptr, false);
  if (!value.contains(telling_key)) return std::nullopt;
  return value.get<T>();
}

}  // namespace bench
