// The program that process_test.cpp runs. Its first argument says what it does; status 0 says that all was right.
#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <cmath>
#include <fstream>
#include <functional>
#include <kiln/kiln.hpp>
#include <latch>
#include <locale>
#include <runtime/cache_admin/survey.hpp>
#include <thread>

#include "../support/runtime.hpp"

namespace {

using namespace kiln;

Array global;

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

int compute() {
  const profiler::Scope scope("compute");
  const Array x = array(std::vector<float>(12'345, 0.5F));
  const bool right = std::abs(mean(exp(x * 1.5)).item<double>() - std::exp(0.75)) < 1e-4;
  fmt::print("{} compiled\n", stats().compiles);
  return right ? 0 : 2;
}

/// Each process starts at another kernel, so that their programs differ.
int build(int kernels, int first) {
  std::vector<detail::KernelSource> sources;
  sources.reserve(static_cast<size_t>(kernels));
  for (int i = 0; i < kernels; ++i) sources.push_back(test::adder(1 + (first + i) % kernels));
  return test::apply(detail::current_context(), sources) == kernels * (kernels + 1) / 2 ? 0 : 2;
}

int build_with_warning() {
  detail::KernelSource source = test::adder(1);
  source.text += "#warning the compiler has something to say\n";
  return test::apply(detail::current_context(), {source}) == 1 ? 0 : 2;
}

/// Writes to the cache until it is killed.
[[noreturn]] void churn() {
  const auto folder = detail::settled_folder();
  const auto [entry, bytes] = detail::survey(folder).kernels.at(0);
  const std::string binary = folder.read(entry.program, "program").value_or("");
  while (true) {
    folder.write(entry.program, "program", binary);
    detail::write_entry(folder, entry);
  }
}

void leave_work_queued() {
  global = array(std::vector<float>(1 << 18, 1));
  for (int i = 0; i < 50; ++i) eval(global = tanh(global) + 1);
}

/// As a pool's thread does, it outlives main.
void leave_work_to_a_worker() {
  static std::latch queued(1);
  std::thread([] {
    leave_work_queued();
    queued.count_down();
    std::this_thread::sleep_for(std::chrono::hours(1));
  }).detach();
  queued.wait();
}

#ifndef _WIN32

int exit_in_a_forked_child() {
  leave_work_queued();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    std::exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? 0 : 2;
}

template <class Exception>
bool throws(const std::function<void()>& use) {
  try {
    use();
  } catch (const Exception& error) {
    fmt::print("{}\n", error.what());
    return true;
  }
  return false;
}

bool succeeds_in_a_forked_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool right = work();
    std::fflush(stdout);
    _exit(right ? 0 : 2);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

int use_in_forked_children() {
  const auto refused = [](const std::function<void()>& use) {
    return succeeds_in_a_forked_child([&] { return throws<Error>(use); });
  };
  const auto make = [] { array({1, 2}).to_vector<int>(); };
  bool right = succeeds_in_a_forked_child([&] { return !throws<Error>(make); });
  devices();
  right = right && refused(make);

  leave_work_queued();
  const Array pending = tanh(global) + 1;
  right = right && refused(make) && refused([] { global.to_vector<float>(); }) && refused([&] { eval(pending); }) &&
          refused([] { kiln::sync(); }) && succeeds_in_a_forked_child([] { return !(global = Array()).has_value(); });
  return right && pending.to_vector<float>()[0] > 1 ? 0 : 2;
}

/// As `ulimit -v` does, at so much more than the process has now.
void limit_growth(int64_t mib) {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const auto bytes = static_cast<rlim_t>(pages * sysconf(_SC_PAGESIZE) + (mib << 20));
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_AS, &limit);
}

int fill_the_address_space() {
  const Array one = array({1.0F});
  (one + 1).item<float>();
  limit_growth(256);
  if (!throws<OutOfMemory>([&] { eval(arange(128 << 20, f32) + one); })) return 2;
  Arrays kept;
  const std::vector<float> values(1 << 20, 1);
  const bool filled = throws<OutOfMemory>([&] {
    while (true) kept.push_back(array(values));
  });
  if (!filled || kept.size() < 8 || kept.back().to_vector<float>() != values) return 2;
  kept.clear();
  return sum(exp(one - 1) + array(values)).item<float>() == 2 << 20 ? 0 : 2;
}

int build_without_room() {
  const Array one = array({1.0F});
  limit_growth(32);
  return throws<OutOfMemory>([&] { eval(one + 1); }) && one.item<float>() == 1 ? 0 : 2;
}

#endif

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& what = words.at(0);
  if (what == "build") return build(std::stoi(words.at(1)), std::stoi(words.at(2)));
  if (what == "sloppy") return build_with_warning();
  if (what == "churn") churn();
  if (what == "comma") std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  if (what == "comma" || what == "compute") return compute();
  if (what == "thread") std::thread(leave_work_queued).join();
  if (what == "worker") leave_work_to_a_worker();
  if (what == "echo") {
    fmt::print("{}|", fmt::join(words.begin() + 1, words.end(), "|"));
    return argc;
  }
#ifndef _WIN32
  if (what == "fork") return exit_in_a_forked_child();
  if (what == "forks") return use_in_forked_children();
  if (what == "fill") return fill_the_address_space();
  if (what == "cramped") return build_without_room();
#endif
  if (what == "return" || what == "exit") leave_work_queued();
  if (what == "exit") std::exit(0);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
