#include "child.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

extern char** environ;  // not every <unistd.h> declares it

namespace bench {
namespace {

using Strings = std::vector<std::string>;

Strings arguments_for(const Options& options) {
  Strings arguments{options.program, "--worker", "--timeout", std::to_string(options.timeout_seconds)};
  if (!options.device.empty()) arguments.insert(arguments.end(), {"--device", options.device});
  if (options.no_bare) arguments.emplace_back("--no-bare");
  if (options.smoke) arguments.emplace_back("--smoke");
  if (options.once) arguments.emplace_back("--once");
  if (options.keep_caches) arguments.emplace_back("--keep-caches");
  if (options.explain) arguments.emplace_back("--explain");
  arguments.insert(arguments.end(), options.names.begin(), options.names.end());
  return arguments;
}

Strings environment_now() {
  Strings entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

// Copied before main: the Khronos loader cuts OCL_ICD_FILENAMES short in place, which would hide drivers from a child.
const Strings first_environment = environment_now();

Strings environment_with(const std::map<std::string, std::string>& variables) {
  Strings entries;
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  for (const std::string& entry : first_environment) {
    if (!variables.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  return entries;
}

std::vector<char*> pointers_to(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

void read_lines(int descriptor, const std::function<void(const std::string&)>& on_line) {
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(fdopen(descriptor, "r"), std::fclose);
  if (!stream) throw std::system_error(errno, std::generic_category(), "cannot read from the worker");
  std::string line;
  for (int c = 0; (c = std::fgetc(stream.get())) != EOF;) {
    if (c == '\n') {
      on_line(line);
      line.clear();
    } else {
      line += static_cast<char>(c);
    }
  }
}

}  // namespace

std::string run_child(const Options& options, const std::map<std::string, std::string>& variables,
                      const std::function<void(const std::string& line)>& on_line) {
  return run_child(arguments_for(options), variables, options.timeout_seconds, on_line);
}

std::string run_child(Strings arguments, const std::map<std::string, std::string>& variables, unsigned timeout_seconds,
                      const std::function<void(const std::string& line)>& on_line) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  const auto [reading, writing] = ends;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing, STDOUT_FILENO);
  posix_spawn_file_actions_addclose(&actions, reading);
  posix_spawn_file_actions_addclose(&actions, writing);
  Strings environment = environment_with(variables);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr, pointers_to(arguments).data(),
                                 pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(writing);
  if (error != 0) {
    close(reading);
    throw std::system_error(error, std::generic_category(), "cannot start " + arguments[0]);
  }

  read_lines(reading, on_line);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status)) return status == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM) return fmt::format("took more than {} s", timeout_seconds);
  return fmt::format("ended by signal {}", WTERMSIG(status));
}

}  // namespace bench
