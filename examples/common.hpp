// What the examples share: the command line, the choice of device, errors, and a clock.
#pragma once

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <exception>
#include <kiln/kiln.hpp>

namespace example {

/// Adds --device, reads the command line and calls `work`. Returns the exit status.
template <class Work>
int run(CLI::App& app, int argc, char** argv, Work work) {
  std::string device;
  app.add_option("--device", device, "An index from `kiln devices`, gpu, cpu, or part of a name");
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // progress shows at once, also through a pipe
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

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace example
