// kiln profile
#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <runtime/host/text.hpp>
#include <stdexcept>
#include <system_error>

#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

#include "commands.hpp"

namespace kiln::tool {

#ifdef _WIN32
namespace {

/// Windows joins the arguments into one line. Its programs take backslashes for escapes only before a quote.
std::string in_quotes(const std::string& word) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

}  // namespace
#endif

void run_profiled(const std::string& trace_file, std::vector<std::string> command) {
  if (command.empty()) throw std::runtime_error("profile: name a program, as in kiln profile -- PROGRAM ARGS");
  const std::string destination =
      trace_file.empty() ? "1" : detail::text_of(std::filesystem::absolute(detail::path_from_text(trace_file)));
  const std::string program = command[0];
#ifdef _WIN32
  for (std::string& word : command) word = in_quotes(word);
#endif
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
#ifdef _WIN32
  _wputenv_s(L"KILN_PROFILE", detail::path_from_text(destination).c_str());
  if (const intptr_t status = _spawnvp(_P_WAIT, program.c_str(), words.data()); status != -1)
    std::exit(static_cast<int>(status));
#else
  setenv("KILN_PROFILE", destination.c_str(), 1);
  execvp(program.c_str(), words.data());
#endif
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot run '{}'", program));
}

}  // namespace kiln::tool
