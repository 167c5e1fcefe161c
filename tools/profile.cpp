// kiln profile
#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

#include "commands.hpp"

namespace kiln::tool {

void run_profiled(const std::string& trace_file, std::vector<std::string> command) {
  if (command.empty()) throw std::runtime_error("profile: name a program, as in kiln profile -- PROGRAM ARGS");
  const std::string destination = trace_file.empty() ? "1" : std::filesystem::absolute(trace_file).string();
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
#ifdef _WIN32
  _putenv_s("KILN_PROFILE", destination.c_str());
  if (const intptr_t status = _spawnvp(_P_WAIT, words[0], words.data()); status != -1)
    std::exit(static_cast<int>(status));
#else
  setenv("KILN_PROFILE", destination.c_str(), 1);
  execvp(words[0], words.data());
#endif
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot run '{}'", command[0]));
}

}  // namespace kiln::tool
