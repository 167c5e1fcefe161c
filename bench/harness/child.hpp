// Runs workloads in a process of their own.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "options.hpp"

namespace bench {

/// Starts this program as a worker with `options`, and with `variables` set in its environment. Hands over each line
/// that it prints. Returns how it ended, or nothing if it ended well.
std::string run_child(const Options& options, const std::map<std::string, std::string>& variables,
                      const std::function<void(const std::string& line)>& on_line);

/// The same for any command line, of a program that sets itself an alarm of `timeout_seconds`.
std::string run_child(std::vector<std::string> arguments, const std::map<std::string, std::string>& variables,
                      unsigned timeout_seconds, const std::function<void(const std::string& line)>& on_line);

}  // namespace bench
