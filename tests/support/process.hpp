// Runs a program as a user would, on a POSIX system.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "runtime.hpp"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere

namespace kiln::test {

/// As it was before main: the Khronos loader cuts this list short in place, which would hide drivers from a child.
inline const std::optional<std::string> driver_list = detail::environment("OCL_ICD_FILENAMES");

struct Outcome {
  int status;  // -1 if a signal ended it
  std::string out, err;
};

class Process {
 public:
  /// `words` may start with settings such as "KILN_FUSION=0", as in a shell.
  explicit Process(std::vector<std::string> words) {
    if (driver_list) words.insert(words.begin(), "OCL_ICD_FILENAMES=" + *driver_list);
    words.insert(words.begin(), "env");
    std::vector<char*> argv;
    argv.reserve(words.size() + 1);
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, (output_.path / "out").c_str(), O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, (output_.path / "err").c_str(), O_WRONLY | O_CREAT, 0600);
    const int error = posix_spawnp(&id_, "env", &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::runtime_error("cannot start a process");
  }

  void kill() const { ::kill(id_, SIGKILL); }

  Outcome wait() const {
    int status = 0;
    waitpid(id_, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents_of(output_.path / "out"),
            contents_of(output_.path / "err")};
  }

 private:
  ScratchFolder output_;
  pid_t id_ = 0;
};

inline Outcome run(std::vector<std::string> words) { return Process(std::move(words)).wait(); }

}  // namespace kiln::test
