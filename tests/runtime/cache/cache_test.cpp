// The kernel cache on disk. A fresh context stands for a new process.
#include <kiln/kiln.hpp>
#include <runtime/cache/device_settings.hpp>
#include <runtime/cache_admin/disk_cache.hpp>
#include <runtime/cache_admin/survey.hpp>
#include <runtime/device/pocl_gate.hpp>
#include <runtime/host/digest.hpp>
#include <thread>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

#ifdef __unix__
#include <sys/resource.h>

#include <csignal>
#endif

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

/// Runs adders in a fresh context, checks their sum, and says how many had to be compiled.
int64_t compiles_for(const std::vector<int>& amounts) {
  std::vector<KernelSource> sources;
  int sum = 0;
  for (const int amount : amounts) {
    sources.push_back(adder(amount));
    sum += amount;
  }
  reset_stats();
  CHECK(test::apply(fresh_context(), sources) == sum);
  finish_cache_writes();
  return stats().compiles;
}

fs::path only_file(std::string_view kind) {
  auto files = settled_folder().files();
  std::erase_if(files, [&](const CacheFile& file) { return file.kind != kind; });
  REQUIRE(files.size() == 1);
  return files[0].path;
}

bool holds_recipe() {
  return recipe_in(settled_folder().read(only_file("program").stem().string(), "program").value()).has_value();
}

/// Writes every entry again after `change`, under the id that it then has.
template <class Change>
void rewrite_entries(Change change) {
  const CacheFolder folder = settled_folder();
  for (auto [entry, bytes] : survey(folder).kernels) {
    fs::remove(folder.path_of(entry.id, "kernel"));
    change(entry);
    entry.id = kernel_key(entry.toolchain, entry.source);
    REQUIRE(write_entry(folder, entry));
  }
}

}  // namespace

TEST_CASE("a kernel is loaded from disk, whichever others it was built with") {
  const ScratchCache scratch;
  CHECK(compiles_for({1, 10}) == 2);
  CHECK(compiles_for({10}) == 0);
  CHECK(stats().disk_hits == 1);
  CHECK(cache::usage().programs == 1);
  for (const cache::Entry& entry : cache::entries()) {
    CHECK(entry.loads == (entry.expression == "x + 10" ? 1 : 0));
    CHECK(cache::find(entry.id.substr(0, 8)).id == entry.id);
    CHECK(contains(entry.source, "kernel void add("));
    CHECK_FALSE(cache::binary(entry).empty());
  }
  CHECK(contains(message_of<Error>([] { cache::find(""); }), "2 ids"));
  CHECK(contains(message_of<Error>([] { cache::find("xyz"); }), "no cached kernel"));
#ifndef _WIN32
  CHECK(fs::status(settled_folder().path()).permissions() == fs::perms::owner_all);
#endif
}

TEST_CASE("a plan's kernels are one program, whichever units its products use") {
  const ScratchCache scratch;
  const DeviceScope scope(device_of(fresh_context()));
  const int64_t side = current_device().is_gpu() ? 2048 : 32;
  const Array x = ones({side, side}, f16), y = ones({side, side}, bf16);
  eval(x, y);
  cache::clear();
  const Array a = matmul(x, x), b = matmul(y, y), least = min(astype(a, f32) + astype(b, f32), 0);
  eval(a, b, least);
  CHECK(cache::usage().kernels >= 3);
  CHECK(cache::usage().programs == 1);
  CHECK(least.to_vector<float>() == std::vector<float>(side, 2.F * static_cast<float>(side)));
}

TEST_CASE("PoCL is asked for a binary only when a user asks") {
  const ScratchCache scratch;
  compiles_for({1, 10});
  CHECK(holds_recipe() == is_pocl(current_device().info().platform));
  CHECK_FALSE(recipe_in(cache::binary(cache::entries().at(0))));
  CHECK(compiles_for({10}) == 0);
}

TEST_CASE("a kernel may be running when its binary is written") {
  const ScratchCache scratch;
  detail::Context& context = fresh_context();
  detail::KernelSource slow = adder(0);
  const int turns = context.target().gpu ? 1 << 10 : 1 << 20;
  slow.text = fmt::format(
      "kernel __attribute__((reqd_work_group_size(1, 1, 1))) void add(volatile global int* x) {{\n"
      "  for (int i = 0; i < {}; ++i) ++*x;\n}}\n",
      turns);
  slow.symbols.clear();
  const auto kernel = context.kernels({&slow, 1})[0];
  const auto counter = upload(context, {0});
  const auto launch = [&] { context.launch(*kernel, std::vector{argument(counter)}, 1, 8); };
  launch();
  context.finish();
  for (int i = 1; i < 256; ++i) launch();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // for the device to start
  CHECK(cache::entries().size() == 1);
  CHECK_FALSE(cache::binary(cache::entries().at(0)).empty());
  CHECK(download(context, counter)[0] == 256 * turns);
}

TEST_CASE("other build options, text, devices or drivers never get the old binary") {
  const Toolchain toolchain{"device", "platform", "1.0", "-w"};
  const std::string key = kernel_key(toolchain, adder(1));
  for (std::string Toolchain::*part :
       {&Toolchain::device, &Toolchain::platform, &Toolchain::driver, &Toolchain::options}) {
    Toolchain other = toolchain;
    other.*part += "1";
    CHECK(kernel_key(other, adder(1)) != key);
  }
  KernelSource other_helper = adder(1);
  other_helper.helpers[0] += " ";
  CHECK(kernel_key(toolchain, other_helper) != key);
  CHECK(kernel_key(toolchain, adder(2)) != key);
  CHECK(digest({"ab", "c"}) != digest({"a", "bc"}));

  const ScratchCache scratch;
  compiles_for({1});
  rewrite_entries([](CacheEntry& entry) { entry.toolchain.driver = "an older one"; });
  CHECK(compiles_for({1}) == 1);
  CHECK(cache::prune({.gone_drivers = true}).kernels == 1);
  CHECK(compiles_for({1}) == 0);
}

TEST_CASE("a damaged file is noticed, and its kernel built anew") {
  const ScratchCache scratch;
  compiles_for({1});
  for (const char* kind : {"kernel", "program"}) {
    for (const std::string_view harm : {"cut short", "emptied", "flipped"}) {
      CAPTURE(kind, harm);
      const fs::path file = only_file(kind);
      std::string bytes = contents_of(file);
      bytes[bytes.size() / 2] ^= 1;
      if (harm != "flipped") bytes.resize(harm == "emptied" ? 0 : bytes.size() / 2);
      overwrite(file, bytes);
      CHECK(cache::verify().at(0).file == file);
      CHECK(cache::entries().empty());
      CHECK(compiles_for({1}) == 1);
      cache::prune({});
      CHECK(cache::verify().empty());
    }
  }
  CHECK(compiles_for({1}) == 0);
}

TEST_CASE("a cache that cannot be written is done without") {
  const ScratchCache scratch;
  SECTION("no folder can be made") {
    overwrite(scratch.path / "a file", "");
    set_cache_dir(scratch.path / "a file" / "kiln");
  }
  SECTION("no entry can be put in place") {
    compiles_for({1});
    const fs::path file = only_file("kernel");
    fs::remove(file);
    fs::create_directories(file / "in the way");
  }
  SECTION("the folder is read-only") {
    fs::create_directories(settled_folder().path());
    fs::permissions(settled_folder().path(), fs::perms::owner_read | fs::perms::owner_exec);
  }
#ifdef __unix__
  SECTION("the disk fills up within an entry") {
    fs::create_directories(settled_folder().path());
    rlimit outer{};
    getrlimit(RLIMIT_FSIZE, &outer);
    const rlimit little{100, outer.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &little);
    const bool written = settled_folder().write(digest({"x"}), "program", std::string(1000, 'x'));
    setrlimit(RLIMIT_FSIZE, &outer);
    std::signal(SIGXFSZ, handler);
    CHECK(!written);
    CHECK(settled_folder().files().empty());
  }
#endif
  CHECK(compiles_for({1}) == 1);
  for (const CacheFile& file : settled_folder().files()) CHECK(file.kind != "partial");
}

#ifndef __MINGW32__  // whose dates are whole seconds
TEST_CASE("files are listed in the order of their use, however quickly one follows another") {
  const ScratchCache scratch;
  const CacheFolder folder = CacheFolder::open().value();
  std::vector<std::string> used, listed;
  for (int i = 0; i < 50; ++i) {
    used.push_back(digest({std::to_string(i)}));
    REQUIRE(folder.write(used.back(), "program", "binary"));
    if (i % 2 == 0) folder.touch(used.back(), "program");
  }
  for (const CacheFile& file : folder.files()) listed.push_back(file.id);
  CHECK(listed == used);
}
#endif

TEST_CASE("the limit evicts what was used longest ago") {
  const ScratchCache scratch;
  compiles_for({1});
  compiles_for({10});
  let_dates_advance();
  compiles_for({1});
  const int64_t outer = cache_limit(), limit = cache::usage().bytes * 5 / 4;
  set_cache_limit(limit);
  compiles_for({77});
  set_cache_limit(outer);
  CHECK(cache::usage().bytes <= limit);
  CHECK(cache::verify().empty());
  CHECK(compiles_for({1, 77}) == 0);
}

TEST_CASE("prune and clear remove Kiln's own files and no others") {
  const ScratchCache scratch;
  compiles_for({1, 10});
  rewrite_entries([](CacheEntry& entry) { entry.last_used -= entry.source.expression == "x + 1" ? 7200 : 0; });
  const fs::path own = settled_folder().path();
  const std::vector others{scratch.path / "thesis.kernel", own / "notes.program", own / (digest({}) + ".txt")};
  for (const fs::path& file : others) overwrite(file, "precious");

  CHECK(cache::prune({.unused_for = std::chrono::hours(3)}).kernels == 0);
  CHECK(cache::prune({.unused_for = std::chrono::hours(1)}).kernels == 1);
  CHECK(compiles_for({10}) == 0);
  SECTION("by size") { CHECK(cache::prune({.bytes = 0}).programs == 1); }
  SECTION("all") { CHECK(cache::clear().programs == 1); }
  CHECK(cache::usage().kernels == 0);
  for (const fs::path& file : others) CHECK(contents_of(file) == "precious");
}

TEST_CASE("an archive warms another cache, from source where the driver differs") {
  const ScratchCache scratch;
  compiles_for({1, 10});
  const bool same_driver = GENERATE(true, false);
  if (!same_driver) rewrite_entries([](CacheEntry& entry) { entry.toolchain.driver = "another"; });
  CHECK(cache::export_to(scratch.path / "warm") == 2);

  const ScratchCache elsewhere;
  const cache::Imported imported = cache::import_from(scratch.path / "warm");
  CHECK(imported.copied == (same_driver ? 2 : 0));
  CHECK(imported.built == (same_driver ? 0 : 2));
  CHECK_FALSE(holds_recipe());  // the driver's own cache does not travel
  CHECK(compiles_for({1, 10}) == 0);
}

// The fixture is an export of two adders, from a made-up driver. It must never be written anew.
TEST_CASE("an archive of format 1 opens whole") {
  const ScratchCache scratch;
  CHECK(cache::import_from(fs::path(KILN_FIXTURES) / "archive_v1.kiln").built == 2);
  CHECK(compiles_for({1, 10}) == 0);
}

TEST_CASE("an archive that is damaged, or names a path, is refused and changes nothing") {
  const ScratchCache scratch;
  const fs::path file = scratch.path / "warm";
  compiles_for({1});
  cache::export_to(file);
  const std::string whole = contents_of(file), payload = whole.substr(whole.find('\n') + 1);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  const std::string id = digest({"x"});

  const ScratchCache elsewhere;
  for (const std::string& bad :
       {std::string(), whole.substr(0, whole.size() - 1), flipped, seal("archive", payload + "../outside.program 1\nx"),
        seal("archive", payload + id + ".program/../../outside 1\nx"), seal("archive", payload + id + ".program 2\nx"),
        seal("archive", payload + id + ".program 1\ny"), seal("archive", payload + id + ".kernel 2\n{}"),
        seal("archive", payload + id + ".program")}) {
    overwrite(file, bad);
    CHECK(contains(message_of<FileError>([&] { cache::import_from(file); }), "Nothing was changed"));
    CHECK(fs::is_empty(elsewhere.path));
  }

  overwrite(file, whole);
  const int64_t outer = cache_limit();
  set_cache_limit(100);
  CHECK(contains(message_of<FileError>([&] { cache::import_from(file); }), "KILN_CACHE_LIMIT"));
  set_cache_limit(outer);
  CHECK(contains(message_of<FileError>([&] { cache::export_to(scratch.path); }), "it is a folder"));
}

TEST_CASE("a device's settings outlive the process") {
  const ScratchCache scratch;
  CHECK_FALSE(device_setting(current_device().info(), "tile"));
  CHECK(set_device_setting(current_device().info(), "tile", "8 x 32"));
  CHECK(device_setting(current_device().info(), "tile") == "8 x 32");
}
