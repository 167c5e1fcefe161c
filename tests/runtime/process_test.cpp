// Whole processes: their environment, their end, a cache that they share, and the kiln command.
#include <deque>
#include <kiln/kiln.hpp>
#include <nlohmann/json.hpp>
#include <runtime/cache_admin/survey.hpp>
#include <runtime/host/text.hpp>
#include <thread>

#include "../support/catch.hpp"
#include "../support/process.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

std::string cache_in(const ScratchFolder& folder) { return "KILN_CACHE_DIR=" + folder.path.string(); }

#ifdef __linux__
Outcome run_without_drivers(std::vector<std::string> words) {
  const ScratchFolder empty;
  words.insert(words.begin(), {"OCL_ICD_FILENAMES=", "OCL_ICD_VENDORS=" + empty.path.string()});
  return run(words);
}
#endif

void build_at_once(int processes, int kernels) {
  const ScratchCache scratch;
  std::deque<Process> all;
  for (int i = 0; i < processes; ++i) {
    all.emplace_back(
        std::vector<std::string>{cache_in(scratch), KILN_CHILD, "build", std::to_string(kernels), std::to_string(i)});
  }
  for (const Process& process : all) CHECK(process.wait().status == 0);
  CHECK(cache::verify().empty());
  CHECK(std::ssize(cache::entries()) == kernels);
  const Outcome warm = run({cache_in(scratch), "KILN_LOG=compile", KILN_CHILD, "build", std::to_string(kernels), "0"});
  CHECK(warm.status == 0);
  CHECK_FALSE(contains(warm.err, "compile"));
}

}  // namespace

TEST_CASE("processes build the same kernels into one empty cache") { build_at_once(4, 3); }
TEST_CASE("8 processes build the same 50 kernels into one empty cache", "[large]") { build_at_once(8, 50); }

TEST_CASE("a process that is killed while it writes leaves a usable cache") {
  const ScratchCache scratch;
  REQUIRE(run({cache_in(scratch), KILN_CHILD, "build", "1", "0"}).status == 0);
  const auto last_write = [] { return detail::settled_folder().files().back().used; };
  for (int round = 0; round < 20; ++round) {
    const auto before = last_write();
    const Process writer({cache_in(scratch), KILN_CHILD, "churn"});
    for (int i = 0; i < 10'000 && last_write() == before; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::this_thread::sleep_for(std::chrono::microseconds(137 * round));
    writer.kill();
    REQUIRE(writer.wait().status == -1);
    REQUIRE(cache::verify().empty());
  }
  CHECK(contains(run({cache_in(scratch), "KILN_LOG=compile", KILN_CHILD, "build", "1", "0"}).err, "kiln: load"));
}

TEST_CASE("a global array and queued work do not spoil the exit") {
  const char* how = GENERATE("return", "exit", "thread", "worker");
  const ScratchFolder cold;  // PoCL then compiles while the process ends
  const Outcome outcome = run({cache_in(cold), "POCL_CACHE_DIR=" + cold.path.string(), KILN_CHILD, how});
  CHECK(outcome.status == 0);
  CHECK(outcome.out + outcome.err == "");
}

#ifndef _WIN32
TEST_CASE("the child of a fork exits without waiting for its parent's work") {
  if (current_device().info().platform.starts_with("Intel")) return skip("the exit handler of Intel's driver waits");
  CHECK(run({KILN_CHILD, "fork"}).status == 0);
}

TEST_CASE("the child of a fork is refused once a driver has started") {
  const Outcome outcome = run({KILN_CHILD, "forks"});
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.out, "in the child of a fork()"));
}
#endif

// A sanitizer cannot live under such a limit.
#if defined(__linux__) && !defined(KILN_TEST_SANITIZED)
TEST_CASE("a limit on the address space gives OutOfMemory, and work goes on") {
  if (current_device().is_gpu()) return skip("a GPU's memory is its own");
  const char* how = GENERATE("fill", "cramped");
  const ScratchFolder cold;
  // As when the cache holds the self-test's outcome, the first build comes after the limit.
  const Outcome outcome =
      run({cache_in(cold), "POCL_CACHE_DIR=" + cold.path.string(), "KILN_SELF_TEST=0", KILN_CHILD, how});
  CAPTURE(how, outcome.out, outcome.err);
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.out, "ulimit"));
}
#endif

TEST_CASE("a locale with a decimal comma changes no source, key or value") {
  const ScratchFolder folder;
  const Outcome comma = run({cache_in(folder), "KILN_LOG=source", KILN_CHILD, "comma"});
  const Outcome plain = run({cache_in(folder), "KILN_LOG=source", KILN_CHILD, "compute"});
  CHECK(comma.status == 0);
  CHECK(contains(comma.err, "void reduce_"));
  CHECK(plain.err == comma.err);
  CHECK(plain.out == "0 compiled\n");
}

TEST_CASE("the library prints nothing unasked, not even a compiler's warnings") {
  const ScratchFolder cold;
  const Outcome outcome = run({cache_in(cold), "POCL_CACHE_DIR=" + cold.path.string(), KILN_CHILD, "sloppy"});
  CHECK(outcome.status == 0);
  CHECK(outcome.out + outcome.err == "");
}

#ifdef __linux__
TEST_CASE("with no OpenCL device, the first array says what to install") {
  const Outcome outcome = run_without_drivers({KILN_CHILD, "compute"});
  CHECK(outcome.status == 1);
  CHECK(outcome.err.starts_with("no OpenCL device was found. Install"));
  CHECK(contains(outcome.err, "pocl-opencl-icd"));
}
#endif

TEST_CASE("a variable that makes no sense is an error that names it") {
  for (const std::string setting :
       {"KILN_DEVICE=abacus", "KILN_DEVICE=99", "KILN_CACHE_LIMIT=lots", "KILN_MEMORY_LIMIT=-1", "KILN_FUSION=maybe",
        "KILN_LOG=everything", "KILN_SELF_TEST=no", "KILN_TARGET=group", "KILN_PROFILE=off",
        "KILN_PROFILE=/no/such/folder/trace.json", "KILN_MEMORY_LIMIT=1K"}) {
    CAPTURE(setting);
    const Outcome outcome = run({setting, KILN_CHILD, "compute"});
    CHECK(outcome.status == 1);
    CHECK(contains(outcome.err, setting.substr(0, setting.find('='))));
  }
}

#ifdef __linux__
TEST_CASE("a relative XDG_CACHE_HOME is ignored") {
  const ScratchFolder home;
  const std::vector<std::string> words{"KILN_CACHE_DIR=",
                                       "XDG_CACHE_HOME=relative",
                                       "HOME=" + home.path.string(),
                                       "POCL_CACHE_DIR=" + home.path.string(),
                                       KILN_CHILD,
                                       "compute"};
  REQUIRE(run(words).status == 0);
  CHECK(std::filesystem::exists(home.path / ".cache/kiln"));
}
#endif

TEST_CASE("the environment may name folders in any script") {
  const ScratchFolder scratch;
  const auto folder = scratch.path / u8"Zoë 模型";
  std::filesystem::create_directory(folder);
  const std::string name = detail::text_of(folder);
  CHECK(run({"KILN_CACHE_DIR=" + name, "KILN_PROFILE=" + name + "/trace", KILN_CHILD, "compute"}).status == 0);
  CHECK_FALSE(detail::CacheFolder(folder).files().empty());
  CHECK(contains(contents_of(folder / "trace"), "traceEvents"));
#ifdef _WIN32
  CHECK(run({"KILN_CACHE_DIR=", "LOCALAPPDATA=" + name, KILN_CHILD, "compute"}).status == 0);
  CHECK_FALSE(detail::CacheFolder(folder / "kiln").files().empty());
#endif
}

TEST_CASE("KILN_LOG=passes prints the form after each pass that changed it") {
  const std::string log = run({"KILN_LOG=passes", KILN_CHILD, "compute"}).err;
  size_t at = 0;
  for (const char* part : {"kiln: pass input, ", " ms\n%0 = ", "pass simplify, ", "pass form_groups, ",
                           "\ngroup 0: ", "pass form_sections, ", "\nsection 0: ", "pass emit, ",
                           "pass assign_buffers, ", "ends: an output"}) {
    INFO(part << " in\n" << log);
    REQUIRE((at = log.find(part, at)) != std::string::npos);
  }
  CHECK_FALSE(contains(log, "lower_scans"));
}

TEST_CASE("KILN_LOG and KILN_PROFILE report to stderr or a file") {
  const Outcome outcome = run({"KILN_LOG=launch", "KILN_PROFILE=1", KILN_CHILD, "compute"});
  for (const char* part : {"kiln: launch", "Kiln profile", "\ncompute ", "Bound by"})
    CHECK(contains(outcome.err, part));

  const ScratchFolder folder;
  const auto file = folder.path / "trace.json";
  CHECK(run({"KILN_PROFILE=" + file.string(), KILN_CHILD, "compute"}).err.empty());
  CHECK(nlohmann::json::parse(contents_of(file)).at("traceEvents").size() > 5);
}

#ifdef KILN_COMMAND

TEST_CASE("kiln devices marks the default, or says what to install") {
  const auto listed = nlohmann::json::parse(run({KILN_COMMAND, "devices", "--json"}).out);
  CHECK(listed.size() == devices().size());
  CHECK(listed.at(static_cast<size_t>(current_device().info().index)).at("default") == true);
  CHECK(contains(run({KILN_COMMAND, "devices"}).out, current_device().name() + "  (default)"));
#ifdef __linux__
  const Outcome none = run_without_drivers({KILN_COMMAND, "devices"});
  CHECK(none.status == 1);
  CHECK(contains(none.err, "pocl-opencl-icd"));
#endif
}

TEST_CASE("kiln doctor runs each family, and names no path") {
  const ScratchFolder folder;
  const Outcome report = run({cache_in(folder), KILN_COMMAND, "doctor", "--device", current_device().name()});
  CHECK(report.status == 0);
  for (const char* part :
       {"kernel cache: on", "self-test: passed", "inline PTX: o", "sorts: right", "many arrays: right"})
    CHECK(contains(report.out, part));
  CHECK_FALSE(contains(report.out, folder.path.string()));
#ifdef __linux__
  const Outcome none = run_without_drivers({"KILN_DEVICE=/home/alice/x", KILN_COMMAND, "doctor"});
  CHECK(none.status == 1);
  CHECK(contains(none.out, "What to install"));
  CHECK_FALSE(contains(none.out + none.err, "alice"));
#endif
}

TEST_CASE("a refusal holds for later processes, until kiln doctor finds the device sound") {
  const ScratchFolder folder;
  const auto compute = [&](const char* self_test) {
    return run({cache_in(folder), fmt::format("KILN_DEVICE={}", current_device().info().index), self_test, KILN_CHILD,
                "compute"});
  };
  REQUIRE(compute("KILN_SELF_TEST=1").status == 0);
  const detail::CacheFolder cache(folder.path);
  for (const detail::CacheFile& file : cache.files()) {
    if (file.kind == "setting") REQUIRE(cache.write(file.id, file.kind, "2"));
  }
  CHECK(contains(compute("KILN_SELF_TEST=1").err, "it gets 64-bit integers wrong"));
  CHECK(compute("KILN_SELF_TEST=0").status == 0);
  const Outcome report = run({cache_in(folder), KILN_COMMAND, "doctor", "--device", current_device().name()});
  CHECK(report.status == 0);
  CHECK(compute("KILN_SELF_TEST=1").status == 0);
}

TEST_CASE("kiln cache shows and looks after what a program built") {
  const ScratchFolder folder;
  const auto cache = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {cache_in(folder), KILN_COMMAND, "cache"});
    return run(words);
  };
  const auto list = [&](const std::string& option) {
    return nlohmann::json::parse(cache({"list", "--json", option}).out);
  };
  CHECK(list("--reverse").empty());
  REQUIRE(run({cache_in(folder), KILN_CHILD, "build", "2", "0"}).status == 0);

  const auto kernels = list("--sort=id");
  REQUIRE(kernels.size() == 2);
  const std::string first = kernels[0].at("id"), second = kernels[1].at("id");
  CHECK(first < second);
  CHECK(list("--name=mul").empty());
  CHECK(contains(cache({"list"}).out, first.substr(0, 8) + "  add"));
  CHECK(contains(cache({"show", first.substr(0, 10)}).out, "kernel void add("));
  CHECK(cache({"show", first, "--binary"}).out.size() > 100);
  CHECK(contains(cache({"diff", first, second}).out, "They differ in signature:\n  - amount: "));
  CHECK(contains(cache({"stats"}).out, "2 kernels in 1 programs"));
  CHECK(cache({"path"}).out == folder.path.string() + '\n');

  const std::string archive = detail::text_of(folder.path / u8"wärme 热");
  CHECK(cache({"export", archive}).status == 0);
  CHECK(std::filesystem::exists(detail::path_from_text(archive)));
  CHECK(cache({"verify"}).status == 0);
  overwrite(detail::CacheFolder(folder.path).path_of(first, "kernel"), "");
  CHECK(cache({"verify"}).status == 1);
  CHECK(contains(cache({"prune", "--age", "1d"}).out, "Removed 1 kernels"));
  CHECK(contains(cache({"clear"}).out, "Removed 1 kernels"));
  CHECK(cache({"import", archive}).status == 0);
  CHECK(list("--kind=map").size() == 2);

  for (const std::vector<std::string>& wrong : {std::vector<std::string>{"show", "zz"},
                                                {"import", "no such file"},
                                                {"prune", "--size", "big"},
                                                {"frobnicate"}}) {
    const Outcome outcome = cache(wrong);
    CHECK(outcome.status > 0);
    CHECK_FALSE(outcome.err.empty());
  }
}

TEST_CASE("kiln profile passes on the program's arguments and status") {
  CHECK(contains(run({KILN_COMMAND, "profile", "--", KILN_CHILD, "compute"}).err, "Bound by"));
  const ScratchFolder folder;
  const auto trace = folder.path / u8"Zoë 模型";
  CHECK(run({KILN_COMMAND, "profile", "--trace", detail::text_of(trace), "--", KILN_CHILD, "compute"}).status == 0);
  CHECK(contains(contents_of(trace), "traceEvents"));
  const Outcome echo = run({KILN_COMMAND, "profile", "--", KILN_CHILD, "echo", "a b", "", "c\\d"});
  CHECK(echo.out == "a b||c\\d|");
  CHECK(echo.status == 5);
#ifndef _WIN32
  CHECK(run({KILN_COMMAND, "profile", "--", "printf", "%s|", "[a,b]", "--help", "$HOME; x"}).out ==
        "[a,b]|--help|$HOME; x|");
  CHECK(run({KILN_COMMAND, "profile", "--", "sh", "-c", "exit 7"}).status == 7);
#endif
  CHECK(contains(run({KILN_COMMAND, "profile", "--", "no such program"}).err, "cannot run 'no such program'"));
}

#endif
