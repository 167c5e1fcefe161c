// What the examples share: the command line, the choice of device, errors, word of compiles, and a clock.
#pragma once

#ifndef _WIN32
#include <unistd.h>
#endif

#include <CLI/CLI.hpp>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <kiln/kiln.hpp>
#include <string>
#include <string_view>

namespace example {

/// Whether `file` is a terminal that obeys escape sequences.
inline bool is_terminal([[maybe_unused]] std::FILE* file) {
#ifdef _WIN32
  return false;
#else
  const char* kind = std::getenv("TERM");
  return isatty(fileno(file)) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
#endif
}

/// Whether stream() has left a line unfinished.
inline std::atomic<bool> mid_line = false;

/// Prints at once what need not be whole lines.
inline void stream(std::string_view text) {
  if (text.empty()) return;
  fmt::print("{}", text);
  std::fflush(stdout);
  mid_line = !text.ends_with('\n');
}

/// Says on stderr what a first run waits for. A terminal shows it at the cursor, for as long as it lasts. Elsewhere it
/// is a line, unless that would cut into streamed text.
class CompileNotes {
 public:
  void operator()(const kiln::Compilation& compilation) {
    if (compilation.ended) {
      kernels_ += compilation.probe ? 0 : compilation.kernels;
      seconds_ += compilation.seconds;
      if (terminal_) fmt::print(stderr, "{}", erase);
    } else if (terminal_) {
      fmt::print(stderr, "{}{}{}", before, note(compilation), after);
    } else if (!mid_line) {
      fmt::print(stderr, "{}\n", note(compilation));
    }
  }

 private:
  // The note is faint and does not wrap, and the cursor returns to its start.
  static constexpr std::string_view before = "\0337\033[?7l\033[2m", after = "\033[?7h\0338", erase = "\033[K";

  std::string note(const kiln::Compilation& compilation) const {
    if (compilation.probe) return "[testing the device]";
    return fmt::format("[compiling {} kernel{}{}]", compilation.kernels, compilation.kernels == 1 ? "" : "s",
                       kernels_ == 0 ? "" : fmt::format("; {} so far, in {:.1f} s", kernels_, seconds_));
  }

  bool terminal_ = is_terminal(stderr);
  int64_t kernels_ = 0;
  double seconds_ = 0;
};

/// Adds --device, reads the command line and calls `work`. Returns the exit status.
template <class Work>
int run(CLI::App& app, int argc, char** argv, Work work) {
  std::string device;
  app.add_option("--device", device, "An index from `kiln devices`, gpu, cpu, or part of a name");
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // progress shows at once, also through a pipe
  kiln::on_compile(CompileNotes());
  try {
    app.parse(argc, argv);
    if (!device.empty()) kiln::set_device(device);
    work();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

inline void print_device() { fmt::print("device: {}\n", kiln::current_device().name()); }

/// Admits the whole numbers from `least` to a billion.
inline CLI::Validator at_least(int64_t least) { return CLI::Range(least, int64_t{1'000'000'000}).description(""); }

/// On stderr, if that is a terminal, until the end of the scope.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  /// It waits for the device whenever the bar grows, or it would show what is enqueued.
  void show(int64_t done, int64_t all) {
    if (!visible_ || 100 * done / all == percent_) return;
    percent_ = 100 * done / all;
    kiln::sync();
    fmt::print(stderr, "\r[{:<50}] {}% ", std::string(percent_ / 2, '#'), percent_);
  }

 private:
  bool visible_ = is_terminal(stderr);
  int64_t percent_ = -1;
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace example
