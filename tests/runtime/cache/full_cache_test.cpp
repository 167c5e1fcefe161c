// A compile does not list the cache's folder, and the folder keeps within its limit all the same.
#include <kiln/kiln.hpp>
#include <runtime/cache/folder.hpp>
#include <runtime/host/digest.hpp>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

#ifdef __linux__
#include <sys/inotify.h>
#include <unistd.h>
#endif

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

constexpr int64_t mib = 1 << 20;

struct LimitedCache : ScratchCache {
  explicit LimitedCache(int64_t limit) { set_cache_limit(limit); }
  ~LimitedCache() { set_cache_limit(outer_limit); }

  /// As another program would, past Kiln.
  void plant(int files, int64_t bytes) const {
    for (int i = 0; i < files; ++i) {
      const fs::path file = folder.path_of(digest({std::to_string(i)}), "program");
      overwrite(file, "");
      fs::resize_file(file, static_cast<uintmax_t>(bytes));
    }
#ifndef __MINGW32__                                                        // which cannot date a folder
    fs::last_write_time(folder.path(), fs::file_time_type::clock::now());  // the system's own date may be too coarse
#endif
  }

  int64_t outer_limit = cache_limit();
  CacheFolder folder = CacheFolder::open().value();
};

void compile(int amount) {
  CHECK(test::apply(fresh_context(), {adder(amount)}) == amount);
  finish_cache_writes();
}

}  // namespace

#ifdef __linux__
TEST_CASE("a compile does not list the folder, even when that is at its limit") {
  const LimitedCache cache(100 * mib);
  cache.plant(GENERATE(50, 200), mib);
  compile(1);
  CHECK(cache::usage().bytes <= 100 * mib);

  const int watcher = inotify_init1(IN_NONBLOCK);
  REQUIRE(inotify_add_watch(watcher, cache.folder.path().c_str(), IN_OPEN) >= 0);
  for (const int amount : {2, 1, 3}) compile(amount);
  alignas(inotify_event) std::array<char, 1 << 16> events{};
  const ssize_t size = read(watcher, events.data(), events.size());
  close(watcher);
  REQUIRE(size > 0);
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(events.data() + at);
    CHECK((event->mask & IN_ISDIR) == 0);
    at += static_cast<ssize_t>(sizeof *event + event->len);
  }
}
#endif

TEST_CASE("the limit counts what others have put in the folder") {
  const LimitedCache cache(4 * mib);
  compile(1);
  let_dates_advance();
  SECTION("another Kiln") {
    for (int i = 0; i < 5; ++i)
      CacheFolder(cache.path).write(digest({std::to_string(i)}), "program", std::string(mib, 'x'));
  }
  SECTION("another program") { cache.plant(5, mib); }
  let_dates_advance();
  compile(2);
  CHECK(cache::usage().bytes <= 4 * mib);
  CHECK(cache::usage().kernels == 1);
  cache::clear();
  CHECK(fs::is_empty(cache.folder.path()));
}
