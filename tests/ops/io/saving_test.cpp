// What a save does to the file that it replaces, and what it leaves when it is cut off.
#include <array>
#include <future>
#include <kiln/kiln.hpp>
#include <runtime/host/user_file.hpp>

#include "../../support/fixtures.hpp"

#ifdef __linux__
#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>
#endif

using namespace kiln;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

using Save = std::function<void(const fs::path&)>;

/// Each kind of file that Kiln writes for its users.
std::vector<Save> every_save() {
  return {[](const fs::path& path) {
            save_npy(path, array({1, 2}));
          },
          [](const fs::path& path) {
            save_safetensors(path, {{"x", array({1, 2})}});
          },
          [](const fs::path& path) { save_trace(path, Profile{}); },
          [](const fs::path& path) {
            const ScratchCache scratch;
            cache::export_to(path);
          }};
}

/// Calls `midway` with the text written. It needs no device, so the child of a fork may call it.
void save_text(
    const fs::path& path, const std::string& text, const std::function<void()>& midway = [] {}) {
  detail::write_file(path, [&](std::ostream& out) {
    out << text << std::flush;
    midway();
  });
}

int64_t files_in(const Folder& folder) { return std::distance(fs::directory_iterator(folder.path), {}); }

}  // namespace

TEST_CASE("no save replaces a read-only file, directly or through a link") {
  const Folder folder;
  fs::permissions(folder.write("old", "precious"), fs::perms::owner_read | fs::perms::group_read);
#ifdef _WIN32  // where links need a privilege
  const std::array names{"old"};
#else
  const std::array names{"old", "link"};
  fs::create_symlink("old", folder / "link");
#endif
  for (const Save& save : every_save()) {
    for (const char* name : names) {
      CHECK(contains(message_of<FileError>([&] { save(folder / name); }), "read-only"));
    }
  }
  CHECK(folder.read("old") == "precious");
  CHECK(files_in(folder) == std::ssize(names));
}

TEST_CASE("saves of one file by many threads all succeed, and one of them stands", "[threads]") {
  const Folder folder;
  const auto work = [&](char letter) {
    for (int i = 0; i < 20; ++i) save_text(folder / "x", std::string(100'000, letter));
  };
  std::vector<std::future<void>> threads;
  for (const char letter : std::string("abcdef")) threads.push_back(std::async(std::launch::async, work, letter));
  for (auto& thread : threads) CHECK_NOTHROW(thread.get());
  const std::string saved = folder.read("x");
  CHECK(std::ranges::count(saved, saved.at(0)) == 100'000);
  CHECK(files_in(folder) == 1);
}

TEST_CASE("a save leaves alone one that is under way") {
  const Folder folder;
#ifdef _WIN32  // whose limit is on the whole path
  const std::string name(258 - folder.path.native().size(), 'n');
#else
  const std::string name(250, 'n');  // with no room for a suffix
#endif
  save_text(folder / name, "outer", [&] {
    save_text(folder / name, "inner");
    CHECK(folder.read(name) == "inner");
  });
  CHECK(folder.read(name) == "outer");
  CHECK(files_in(folder) == 1);
}

#ifdef _WIN32
TEST_CASE("a save clears a closed partial file only when its own save cannot be about to rename it") {
  const Folder folder;
  fs::path partial;
  save_text(folder / "x", "old", [&] { partial = fs::directory_iterator(folder.path)->path(); });
  overwrite(partial, "another's");
  save_text(folder / "x", "new");
  CHECK(contents_of(partial) == "another's");
  fs::last_write_time(partial, fs::file_time_type::clock::now() - std::chrono::minutes(2));
  save_text(folder / "x", "newer");
  CHECK(files_in(folder) == 1);
}
#endif

#ifdef __linux__

namespace {

/// Sees each flush, and gives the error with which it fails, or 0.
std::function<int(const struct stat&)> on_flush;

/// Runs `work` in a child, until that stops or ends. Its status is 1 if it throws a FileError.
struct Child {
  explicit Child(const std::function<void()>& work) : id(fork()) {
    if (id == 0) _exit(message_of<FileError>(work).empty() ? 0 : 1);
    waitpid(id, &status, WUNTRACED);
  }
  int resume_with(int signal) {
    kill(id, signal);
    waitpid(id, &status, 0);
    return status;
  }

  pid_t id;
  int status = 0;
};

struct stat status_of(const fs::path& path) {
  struct stat found = {};
  REQUIRE(stat(path.c_str(), &found) == 0);
  return found;
}

std::string attribute(const fs::path& path, const char* name) {
  std::string value(256, '\0');
  value.resize(static_cast<size_t>(std::max<ssize_t>(getxattr(path.c_str(), name, value.data(), value.size()), 0)));
  return value;
}

}  // namespace

extern "C" int fsync(int descriptor) {
  struct stat file = {};
  errno = on_flush && fstat(descriptor, &file) == 0 ? on_flush(file) : 0;
  return errno != 0 ? -1 : static_cast<int>(syscall(SYS_fsync, descriptor));
}

TEST_CASE("the whole file is flushed before the rename, and the folder after it") {
  const Folder folder;
  for (const Save& save : every_save()) {
    folder.write("x", "old");
    std::vector<std::string> flushes;
    on_flush = [&](const struct stat& file) {
      flushes.push_back(fmt::format("{} {}", S_ISDIR(file.st_mode) ? -1 : file.st_size, folder.read("x") == "old"));
      return 0;
    };
    save(folder / "x");
    on_flush = nullptr;
    CHECK(flushes == std::vector<std::string>{fmt::format("{} true", fs::file_size(folder / "x")), "-1 false"});
  }
}

TEST_CASE("a disk that fills, or fails to flush, leaves the old file") {
  const Folder folder;
  const fs::path path = folder.write("x", "old");
  on_flush = [](const struct stat&) { return EIO; };
  for (const Save& save : every_save())
    CHECK(contains(message_of<FileError>([&] { save(path); }), "Input/output error"));
  on_flush = nullptr;

  const Child cramped([&] {
    const rlimit little{100, 100};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &little);
    save_text(path, std::string(1000, 'x'));
  });
  CHECK(WEXITSTATUS(cramped.status) == 1);
  CHECK(folder.read("x") == "old");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("the next save clears what killed ones left, and not what a live one has") {
  const Folder folder;
  const fs::path path = folder.write("x", "old");
  fs::create_symlink("x", folder / "link");
  std::vector<Child> savers;
  for (int i = 0; i < 20; ++i) savers.emplace_back([&] { save_text(path, std::to_string(i), [] { raise(SIGSTOP); }); });
  CHECK(files_in(folder) == 22);
  for (int i = 0; i < 20; ++i) {
    if (i != 7) savers[i].resume_with(SIGKILL);
  }
  CHECK(folder.read("x") == "old");

  save_text(folder / "link", "new");
  CHECK(files_in(folder) == 3);
  CHECK(savers[7].resume_with(SIGCONT) == 0);
  CHECK(folder.read("x") == "7");
  CHECK(files_in(folder) == 2);
}

TEST_CASE("a save keeps extended attributes and the access list, where the file system has them") {
  const Folder folder;
  const fs::path path = folder.write("x", "old");
  // A version, then the tag, rights and id of: the owner, user 1234, the group, the mask, and others.
  const std::array<uint16_t, 22> list{2, 0, 1, 6, 0, 0, 2, 6, 1234, 0, 4, 0, 0, 0, 16, 6, 0, 0, 32, 0, 0, 0};
  const char* access = "system.posix_acl_access";
  setxattr(path.c_str(), "user.origin", "run 7", 5, 0);
  setxattr(path.c_str(), access, list.data(), sizeof list, 0);
  const fs::path bare = folder.write("bare", "old");
  setxattr(folder.path.c_str(), "system.posix_acl_default", list.data(), sizeof list, 0);

  const auto attributes = [&] {
    return std::vector{attribute(path, "user.origin"), attribute(path, access), attribute(bare, access)};
  };
  const auto before = attributes();
  save_text(path, "new");
  save_text(bare, "new");
  CHECK(attributes() == before);
}

TEST_CASE("a save keeps the owner and the group as far as it may") {
  const Folder folder;
  const fs::path path = folder.write("x", "old");
  constexpr uid_t owner = 1234, colleague = 1235;
  constexpr gid_t team = 4321;
  if (geteuid() != 0 || chown(path.c_str(), owner, team) != 0) return skip("only root gives files away");
  const auto rights = [&] {
    const struct stat file = status_of(path);
    return fmt::format("{} {} {:o}", file.st_uid, file.st_gid, file.st_mode & 0777);
  };
  const auto is_refused = [&](uid_t user, const std::vector<gid_t>& groups) {
    const Child child([&] {
      if (setgroups(groups.size(), groups.data()) != 0 || setgid(user) != 0 || setuid(user) != 0) _exit(2);
      save_text(path, "theirs");
    });
    REQUIRE(WEXITSTATUS(child.status) < 2);
    return child.status != 0;
  };

  fs::permissions(folder.path, fs::perms::all);
  fs::permissions(path, static_cast<fs::perms>(0640));
  for (const Save& save : every_save()) {
    save(path);
    CHECK(rights() == "1234 4321 640");
  }
  CHECK(is_refused(colleague, {team}));  // who may change the folder, but not the file
  CHECK(is_refused(owner, {}));          // whose own group would gain the right to read
  CHECK(folder.read("x") != "theirs");
  fs::permissions(path, static_cast<fs::perms>(0660));
  CHECK_FALSE(is_refused(colleague, {team}));
  CHECK(rights() == "1235 4321 660");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("a pipe takes a trace, and is never replaced") {
  const Folder folder;
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK(contains(message_of<FileError>([&] { save_npy(folder / "pipe", array({1})); }), "not a regular file"));
  auto received = std::async(std::launch::async, [&] { return folder.read("pipe"); });
  save_trace(folder / "pipe", Profile{});
  CHECK(contains(received.get(), "traceEvents"));
  CHECK(fs::is_fifo(folder / "pipe"));
}

#endif
