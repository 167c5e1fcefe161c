// Small kernels and folders for tests that use a Context directly.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <random>
#include <runtime/cache/writer.hpp>
#include <runtime/device/context.hpp>
#include <runtime/device/device.hpp>
#include <runtime/profile/stats.hpp>
#include <runtime/settings/settings.hpp>
#include <sstream>
#include <thread>
#include <vector>

namespace kiln::test {

/// A kernel that adds `amount` to each int of its one argument.
inline detail::KernelSource adder(int amount) {
  detail::KernelSource source;
  source.name = "add";
  source.kind = "map";
  source.expression = fmt::format("x + {}", amount);
  source.signature = fmt::format("dtype: i32\namount: {}", amount);
  source.helpers = {"int plus(int a, int b) { return a + b; }\n"};
  source.symbols = {"amount"};
  source.text = fmt::format(
      "constant int amount = {};\n"
      "kernel void add(global int* x) {{\n  x[get_global_id(0)] = plus(x[get_global_id(0)], amount);\n}}\n",
      amount);
  return source;
}

inline detail::Argument argument(const detail::BufferRef& buffer) {
  return {reinterpret_cast<uintptr_t>(buffer->handle), sizeof(void*)};
}

template <class T = int>
detail::BufferRef upload(detail::Context& context, const std::vector<T>& values) {
  detail::BufferRef buffer = context.allocate(std::ssize(values) * static_cast<int64_t>(sizeof(T)));
  context.upload(std::as_bytes(std::span(values)), *buffer, 0);
  return buffer;
}

inline std::vector<int> download(detail::Context& context, const detail::BufferRef& buffer) {
  std::vector<int> values(static_cast<size_t>(buffer->bytes) / sizeof(int));
  context.download(*buffer, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

/// What the kernels make of 0, one after the other.
inline int apply(detail::Context& context, const std::vector<detail::KernelSource>& sources) {
  const auto buffer = upload(context, {0});
  for (const auto& kernel : context.kernels(sources)) context.launch(*kernel, std::vector{argument(buffer)}, 1, 8);
  return download(context, buffer)[0];
}

/// A context with nothing in memory, as a new process has.
inline detail::Context& fresh_context(std::string_view narrowing = "") {
  return detail::context_of(detail::open_narrowed(current_device(), narrowing));
}

inline std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

inline void overwrite(const std::filesystem::path& file, const std::string& contents) {
  std::ofstream(file, std::ios::binary) << contents;
}

/// After this, files get later dates than before. MinGW's <filesystem> has only whole seconds.
inline void let_dates_advance() {
#ifdef __MINGW32__
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
#endif
}

/// An empty folder, until the end of the scope.
struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directories(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("kiln test {:x}", std::random_device()());
};

/// One that is the cache's meanwhile.
struct ScratchCache : ScratchFolder {
  ScratchCache() { set_cache_dir(path); }
  ~ScratchCache() {
    detail::finish_cache_writes();
    set_cache_dir(outer);
  }

  std::optional<std::filesystem::path> outer = cache_dir();
};

}  // namespace kiln::test
