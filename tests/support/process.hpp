// Runs a program as a user would.
#pragma once

#ifdef _WIN32
#include <windows.h>
#else
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <csignal>
#include <map>
#include <memory>
#include <runtime/host/text.hpp>
#include <stdexcept>

#include "runtime.hpp"

#ifndef _WIN32
extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere
#endif

namespace kiln::test {

/// As it was before main: the Khronos loader cuts this list short in place, which would hide drivers from a child.
inline const std::optional<std::string> driver_list = detail::environment("OCL_ICD_FILENAMES");

struct Outcome {
  int status;  // -1 if a signal ended it
  std::string out, err;
};

#ifdef _WIN32

/// As the one below. No word may hold a quote, or end in a backslash.
class Process {
 public:
  explicit Process(const std::vector<std::string>& words) {
    const auto wide = [](const std::string& text) { return detail::path_from_text(text).wstring(); };
    std::map<std::wstring, std::wstring> settings;
    const auto set = [&](const std::wstring& text) { settings[text.substr(0, text.find(L'=', 1))] = text; };
    wchar_t* const inherited = GetEnvironmentStringsW();
    for (const wchar_t* at = inherited; *at != 0; at += wcslen(at) + 1) set(at);
    FreeEnvironmentStringsW(inherited);

    std::wstring line, block;
    for (const std::string& word : words) {
      if (line.empty() && word.find('=') != std::string::npos) {
        set(wide(word));
      } else {
        line += L'"' + wide(word) + L"\" ";
      }
    }
    for (const auto& [name, text] : settings) block += text + L'\0';

    SECURITY_ATTRIBUTES passed_on{sizeof passed_on, nullptr, TRUE};
    const auto create = [&](const char* name) {
      return CreateFileW((output_.path / name).c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, &passed_on,
                         CREATE_NEW, 0, nullptr);
    };
    STARTUPINFOW start{};
    start.cb = sizeof start;
    start.dwFlags = STARTF_USESTDHANDLES;
    start.hStdOutput = create("out");
    start.hStdError = create("err");
    PROCESS_INFORMATION child{};
    const bool started = CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, CREATE_UNICODE_ENVIRONMENT,
                                        block.data(), nullptr, &start, &child);
    for (const HANDLE handle : {start.hStdOutput, start.hStdError, child.hThread}) CloseHandle(handle);
    if (!started) throw std::runtime_error("cannot start a process");
    process_.reset(child.hProcess);
  }

  void kill() const { TerminateProcess(process_.get(), static_cast<UINT>(-1)); }

  Outcome wait() const {
    DWORD status = 0;
    WaitForSingleObject(process_.get(), INFINITE);
    GetExitCodeProcess(process_.get(), &status);
    const auto text_in = [&](const char* name) {
      std::ostringstream text;
      text << std::ifstream(output_.path / name).rdbuf();
      return text.str();
    };
    return {static_cast<int>(status), text_in("out"), text_in("err")};
  }

 private:
  ScratchFolder output_;
  std::unique_ptr<void, decltype(&CloseHandle)> process_{nullptr, CloseHandle};
};

#else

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

#endif

inline Outcome run(std::vector<std::string> words) { return Process(std::move(words)).wait(); }

}  // namespace kiln::test
