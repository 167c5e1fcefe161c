#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../host/text.hpp"
#include "narrowing.hpp"
#include "settings.hpp"

namespace kiln::detail::settings {

inline std::optional<std::filesystem::path> anchored(const std::optional<std::filesystem::path>& folder) {
  if (!folder || folder->empty()) return std::nullopt;
  std::error_code error;  // the program may change its directory later
  const auto absolute = std::filesystem::absolute(*folder, error);
  return error ? *folder : absolute;
}

inline std::optional<std::filesystem::path> initial_cache_dir() {
  if (const auto named = environment("KILN_CACHE_DIR"))
    return *named == "off" ? std::nullopt : anchored(path_from_text(*named));
#if defined(_WIN32)
  if (const auto local = environment("LOCALAPPDATA")) return path_from_text(*local) / "kiln";
#elif defined(__APPLE__)
  if (const auto home = environment("HOME")) return path_from_text(*home) / "Library/Caches/kiln";
#else
  if (const auto caches = path_from_text(environment("XDG_CACHE_HOME").value_or("")); caches.is_absolute())
    return caches / "kiln";
  if (const auto home = environment("HOME")) return path_from_text(*home) / ".cache/kiln";
#endif
  return std::nullopt;
}

inline int64_t initial_size(const char* variable, int64_t otherwise) {
  const auto text = environment(variable);
  return text ? parse_bytes(variable, *text) : otherwise;
}

inline bool initial_switch(const char* name) {
  const std::string text = environment(name).value_or("1");
  if (text != "0" && text != "1") throw Error(formatted("{}: '{}' is neither 0 nor 1.", name, text));
  return text == "1";
}

inline unsigned parse_topics(std::string_view what, std::string_view text) {
  constexpr std::array<std::string_view, 4> names{"launch", "compile", "source", "passes"};  // by their bits in Topic
  unsigned topics = 0;
  for (const std::string& name : split_list(text)) {
    const auto bit = std::ranges::find(names, name) - names.begin();
    if (bit == std::ssize(names))
      throw Error(formatted("{}: '{}' is none of launch, compile, source and passes.", what, name));
    topics |= 1U << bit;
  }
  return topics;
}

inline int64_t checked_size(std::string_view what, int64_t bytes) {
  if (bytes < 0) throw Error(formatted("{}: {} is not a size.", what, bytes));
  return bytes;
}

inline constexpr int64_t no_limit = -1;

struct Values {
  std::atomic<int64_t> cache_limit = initial_size("KILN_CACHE_LIMIT", int64_t{1} << 30);
  std::atomic<int64_t> memory_limit = initial_size("KILN_MEMORY_LIMIT", no_limit);
  std::atomic<bool> fusion = initial_switch("KILN_FUSION"), launch_thread = initial_switch("KILN_LAUNCH_THREAD");
  std::atomic<unsigned> topics = parse_topics("KILN_LOG", environment("KILN_LOG").value_or(""));
  std::atomic<bool> strict_builds = false;
  const bool self_test = initial_switch("KILN_SELF_TEST");

  std::mutex mutex;  // over the rest
  std::optional<std::filesystem::path> cache_dir = initial_cache_dir();
  std::string narrowing = environment("KILN_TARGET").value_or("");
};

// Like all of the runtime's state this is never destroyed, since the destructor of a global array may need it.
inline Values& values() {
  static auto* const values = new Values;
  return *values;
}

}  // namespace kiln::detail::settings

namespace kiln {

KILN_INLINE void set_cache_dir(const std::optional<std::filesystem::path>& folder) {
  const std::lock_guard lock(detail::settings::values().mutex);
  detail::settings::values().cache_dir = detail::settings::anchored(folder);
}

KILN_INLINE std::optional<std::filesystem::path> cache_dir() {
  const std::lock_guard lock(detail::settings::values().mutex);
  return detail::settings::values().cache_dir;
}

KILN_INLINE void set_cache_limit(int64_t bytes) {
  detail::settings::values().cache_limit = detail::settings::checked_size("set_cache_limit", bytes);
}

KILN_INLINE int64_t cache_limit() { return detail::settings::values().cache_limit; }

KILN_INLINE void set_memory_limit(std::optional<int64_t> bytes) {
  using namespace detail::settings;
  values().memory_limit = bytes ? checked_size("set_memory_limit", *bytes) : no_limit;
}

KILN_INLINE std::optional<int64_t> memory_limit() {
  const int64_t bytes = detail::settings::values().memory_limit;
  return bytes == detail::settings::no_limit ? std::nullopt : std::optional(bytes);
}

KILN_INLINE void set_fusion(bool enabled) { detail::settings::values().fusion = enabled; }
KILN_INLINE bool fusion_enabled() { return detail::settings::values().fusion; }
KILN_INLINE void set_launch_thread(bool enabled) { detail::settings::values().launch_thread = enabled; }
KILN_INLINE bool launch_thread_enabled() { return detail::settings::values().launch_thread; }

KILN_INLINE void set_log(std::string_view topics) {
  detail::settings::values().topics = detail::settings::parse_topics("set_log", topics);
}

KILN_INLINE void set_target(std::string_view narrowing) {
  detail::narrowed({}, narrowing);  // a mistake throws here, and not when a device is opened
  const std::lock_guard lock(detail::settings::values().mutex);
  detail::settings::values().narrowing = narrowing;
}

namespace detail {

KILN_INLINE bool logs(Topic topic) { return (settings::values().topics & static_cast<unsigned>(topic)) != 0; }

KILN_INLINE void log_line(std::string_view line) { std::fputs(formatted("kiln: {}\n", line).c_str(), stderr); }

KILN_INLINE std::string target_narrowing() {
  const std::lock_guard lock(settings::values().mutex);
  return settings::values().narrowing;
}

KILN_INLINE bool self_test_enabled() { return settings::values().self_test; }

KILN_INLINE void set_strict_builds(bool strict) { settings::values().strict_builds = strict; }
KILN_INLINE bool strict_builds() { return settings::values().strict_builds; }

KILN_INLINE std::optional<std::string> environment(const char* name) {
#ifdef _WIN32  // whose getenv() loses what the user's code page lacks
  const wchar_t* value = _wgetenv(path_from_text(name).c_str());
  if (value == nullptr || *value == L'\0') return std::nullopt;
  return text_of(value);
#else
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
#endif
}

}  // namespace detail
}  // namespace kiln
