#pragma once

#include <chrono>
#include <nlohmann/json.hpp>

#include "../../compiler/base/format.hpp"
#include "../host/digest.hpp"
#include "../opencl/program.hpp"
#include "entry.hpp"

namespace kiln::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Toolchain, device, platform, driver, options)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelSource, name, kind, expression, signature, helpers, symbols, text, group_size,
                                   needs_f64, needs_sm_90a)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CacheEntry, id, toolchain, source, program, function, build_log, compile_seconds,
                                   created, last_used, loads)

KILN_INLINE std::string kernel_key(const Toolchain& toolchain, const KernelSource& source) {
  return digest({toolchain.device, toolchain.platform, toolchain.driver, toolchain.options, source.name,
                 std::to_string(source.group_size), source.needs_sm_90a ? "sm_90a" : "", program_text(source)});
}

inline constexpr std::string_view recipe_mark = "kiln recipe ";

// The toolchain is in it so that one text for two devices makes two files: export makes one binary of each.
KILN_INLINE std::string as_recipe(const Toolchain& toolchain, std::string_view text) {
  const std::string maker = digest({toolchain.device, toolchain.platform, toolchain.driver, toolchain.options});
  return formatted("{}{}\n{}", recipe_mark, maker, text);
}

KILN_INLINE std::optional<std::string_view> recipe_in(std::string_view payload) {
  if (!payload.starts_with(recipe_mark)) return std::nullopt;
  return payload.substr(payload.find('\n') + 1);
}

KILN_INLINE std::string to_text(const CacheEntry& entry) {
  return nlohmann::json(entry).dump(1, ' ', false, nlohmann::json::error_handler_t::replace);
}

KILN_INLINE std::optional<CacheEntry> parse_entry(std::string_view text) {
  try {
    auto entry = nlohmann::json::parse(text).get<CacheEntry>();
    if (!is_digest(entry.id) || !is_digest(entry.program)) return std::nullopt;  // both become file names
    return entry;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

KILN_INLINE std::optional<CacheEntry> read_entry(const CacheFolder& folder, std::string_view id) {
  auto entry = parse_entry(folder.read(id, "kernel").value_or(""));
  if (entry && entry->id != id) return std::nullopt;
  return entry;
}

KILN_INLINE bool write_entry(const CacheFolder& folder, const CacheEntry& entry) {
  const bool written = folder.write(entry.id, "kernel", to_text(entry));
  folder.touch(entry.program, "program");
  return written;
}

KILN_INLINE int64_t seconds_since_1970() {
  using namespace std::chrono;
  return duration_cast<seconds>(system_clock::now().time_since_epoch()).count();
}

}  // namespace kiln::detail
