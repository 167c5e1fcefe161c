// The process's settings. Each starts from an environment variable, and has a function that does the same.
// KILN_DEVICE is set_device() in device.hpp, and KILN_PROFILE is profiler::report_at_exit() in profiler.hpp.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "../../compiler/base/linkage.hpp"

namespace kiln {

/// KILN_CACHE_DIR: where built kernels are kept between runs; std::nullopt for nowhere.
KILN_INLINE void set_cache_dir(const std::optional<std::filesystem::path>& folder);
KILN_INLINE std::optional<std::filesystem::path> cache_dir();

/// KILN_CACHE_LIMIT: past this size the entries that were used longest ago are removed.
KILN_INLINE void set_cache_limit(int64_t bytes);
KILN_INLINE int64_t cache_limit();

/// KILN_MEMORY_LIMIT: the most that Kiln takes of each device's memory; std::nullopt for all of it.
KILN_INLINE void set_memory_limit(std::optional<int64_t> bytes);
KILN_INLINE std::optional<int64_t> memory_limit();

/// KILN_FUSION: off, each operation is a kernel of its own.
KILN_INLINE void set_fusion(bool enabled);
KILN_INLINE bool fusion_enabled();

/// KILN_LAUNCH_THREAD: off, no thread of Kiln's own hands a loop's launches to a GPU's driver.
KILN_INLINE void set_launch_thread(bool enabled);
KILN_INLINE bool launch_thread_enabled();

/// KILN_LOG: any of "launch", "compile", "source" and "passes", with commas between; written to stderr.
KILN_INLINE void set_log(std::string_view topics);

/// KILN_TARGET: narrows what kernels may use on the devices opened from now on, such as "group=64,f64=0".
KILN_INLINE void set_target(std::string_view narrowing);

namespace detail {

enum class Topic : uint8_t { launch = 1, compile = 2, source = 4, passes = 8 };
KILN_INLINE bool logs(Topic topic);
KILN_INLINE void log_line(std::string_view line);

KILN_INLINE std::string target_narrowing();

/// KILN_SELF_TEST: off, a device that would fail is used all the same.
KILN_INLINE bool self_test_enabled();

/// Makes a warning in a kernel fail its build, on the devices opened from now on, and has every plan verified. For
/// tests.
KILN_INLINE void set_strict_builds(bool strict);
KILN_INLINE bool strict_builds();

/// The value of an environment variable, on Windows in UTF-8; an empty one counts as unset.
KILN_INLINE std::optional<std::string> environment(const char* name);

}  // namespace detail
}  // namespace kiln
