#include <numeric>
#include <runtime/host/user_file.hpp>

#include "../../support/files.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

/// A file as NumPy wrote it.
std::string numpy_file(const std::string& name) {
  const auto bytes = Fixture("files").all.at("npy/" + name).to_vector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

std::string npy_of_shape(const std::string& shape) {
  return npy_with("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + "}", std::string(8, '\0'));
}

template <class Load>
void check_refused(Load load, const std::string& contents, const std::string& cause) {
  const Folder folder;
  reset_stats();
  const std::string message = message_of<FileError>([&] { load(folder.write("bad file", contents)); });
  CAPTURE(message, cause);
  CHECK(contains(message, "bad file"));
  CHECK(contains(message, cause));
  CHECK(stats().peak_bytes == stats().bytes_in_use);
}

void load_whole(const fs::path& path) { load_safetensors(path); }

std::vector<double> counting(size_t count) {
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

TEST_CASE("each dtype is read as NumPy and PyTorch wrote it, and written as NumPy would") {
  const Folder folder;
  const nn::StateDict typed = Fixture("files").under("typed");
  REQUIRE(typed.size() == 13);
  for (const auto& [name, value] : typed) {
    CAPTURE(name);
    CHECK(name_of(value.dtype()) == name);
    CHECK(value.shape() == Shape{2, 3, 4});
    if (value.dtype() != boolean) CHECK(value.to_vector<double>() == counting(24));
    if (value.dtype() == bf16) continue;
    CHECK(same_values({{name, load_npy(folder.write("theirs", numpy_file(name)))}}, {{name, value}}));
    save_npy(folder / "ours", value);
    CHECK(folder.read("ours") == numpy_file(name));
  }
  save_safetensors(folder / "all", typed, {{"note", "\"quoted\"\né"}});
  CHECK(same_values(load_safetensors(folder / "all"), typed));
  CHECK(load_safetensors_metadata(folder / "all") == Metadata{{"note", "\"quoted\"\né"}});
}

TEST_CASE(".npy files of every version, byte order and layout") {
  const Folder folder;
  for (const char* name : {"big_endian", "fortran", "version_2", "version_3"}) {
    CAPTURE(name);
    const Array loaded = load_npy(folder.write("a", numpy_file(name)));
    CHECK(loaded.shape() == Shape{2, 3, 4});
    CHECK(loaded.to_vector<double>() == counting(24));
  }
  for (const auto& [name, shape] : {std::pair{"scalar", Shape{}}, {"vector", Shape{3}}, {"empty", Shape{2, 0}}}) {
    const Array loaded = load_npy(folder.write("a", numpy_file(name)));
    CHECK(loaded.shape() == shape);
    save_npy(folder / "b", loaded);
    CHECK(folder.read("b") == numpy_file(name));
  }
  const std::string unusual = npy_with("{ \"shape\":(3L ,),\n\"fortran_order\":False,\"descr\":\"b1\"}", {0, 1, 2});
  CHECK(load_npy(folder.write("a", unusual)).to_vector<int>() == std::vector{0, 1, 1});
}

TEST_CASE("what is saved is the value, whatever its layout") {
  const Folder folder;
  const Array window = transpose(reshape(arange(9), {3, 3}))(range(1, _), range(0, 2)) + 1;
  save_safetensors(folder / "a", {{"window", window}, {"none", zeros({0, 3})}, {"", Array(2.5)}});
  const auto loaded = load_safetensors(folder / "a");
  CHECK(loaded.at("window").to_vector<int>() == std::vector{2, 5, 3, 6});
  CHECK(loaded.at("none").shape() == Shape{0, 3});
  CHECK(loaded.at("").item<float>() == 2.5F);
  save_safetensors(folder / "a", {});
  CHECK(load_safetensors(folder / "a").empty());
}

TEST_CASE("a file cut at any byte is refused") {
  const std::string npy = numpy_file("vector"),
                    safetensors = safetensors_with("{" + entry("w", "F32", "2", "0,8") + "}", 8);
  for (size_t size = 1; size < npy.size(); ++size) check_refused(load_npy, npy.substr(0, size), "cut short");
  for (size_t size = 1; size < safetensors.size(); ++size) {
    check_refused(load_whole, safetensors.substr(0, size), "cut short");
  }
}

TEST_CASE("a bad .npy file is refused with its cause") {
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "it is empty"},
      {"1,2,3\n", R"(not a .npy file: it begins with "1,2,3\x0a")"},
      {"PK\x03\x04....", "numpy.savez"},
      {npy_with("{'descr': '<c32'}"), R"(dtype "<c32" is unsupported)"},
      {numpy_file("objects"), R"(dtype "|O" is unsupported)"},
      {numpy_file("structured"), "structured"},
      {"\x93NUMPY" + little_endian(4, 8), "version 4"},
      {"\x93NUMPY" + little_endian(2, 2) + little_endian(4'000'000'000, 4), "takes 4000000000 bytes"},
      {npy_with(std::string(2 << 20, ' ')), "limit of 1 MiB"},
      {npy_of_shape("(1000000, 1000000)"), "f32 of [1000000, 1000000] takes 4000000000000 bytes, and only 8"},
      {npy_of_shape("(4294967296, 4294967296)"), "2^56"},
      {npy_of_shape("(0, 18446744073709551615)"), "2^56"},
      {npy_of_shape("(99999999999999999999,)"), "expected a size"},
      {npy_of_shape("(-1,)"), "expected a size"},
      {npy_of_shape("(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "at most 8 axes"},
      {npy_of_shape("(2,), 'shape': (1,)"), "twice"},
      {npy_with("{'descr': ''}"), "unsupported"},
      {npy_with("{'descr': '<f4'}"), "lacks"},
  };
  for (const auto& [contents, cause] : files) check_refused(load_npy, contents, cause);
}

TEST_CASE("a bad safetensors file is refused with its cause") {
  const auto of = [](const std::string& entries, size_t bytes) { return safetensors_with("{" + entries + "}", bytes); };
  const std::string w = entry("w", "F32", "2", "0,8");
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "it is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"PK\x03\x04........", "torch.save"},
      {numpy_file("f32"), "load_npy"},
      {little_endian(UINT64_MAX, 8) + "{}", "cut short"},
      {of(entry("w", "F4", "4", "0,2"), 2), R"("w": its dtype "F4" is unsupported)"},
      {of(entry("w", "F32", "1000000,1000000", "0,4000000000000"), 8), "takes 4000000000000 bytes, and only 8"},
      {of(entry("w", "F32", "1000000", "0,8"), 8), "data_offsets are [0, 8]"},
      {of(entry("w", "F32", "4294967296,4294967296", "0,0"), 0), "2^56"},
      {of(entry("w", "F32", "-2", "0,8"), 8), "list of sizes"},
      {of(entry("w", "F32", "1e999", "0,8"), 8), "damaged"},
      {of(entry("w", "F32", "2", "8,0"), 8), "data_offsets"},
      {of(w + "," + w, 8), "twice"},
      {of(w + "," + entry("x", "F32", "2", "0,8"), 8), "overlaps"},
      {of(entry("w", "F32", "2", "4,12"), 12), "gap"},
      {of(w, 9), "last 1 bytes"},
      {of(R"("w":3)", 0), "no dtype"},
      {of(R"("__metadata__":{"a":1})", 0), "text to text"},
      {of(R"("w":)" + std::string(1'000'000, '['), 0), "more than the format allows"},
      {of(R"("__metadata__":)" + std::string(1'000'000, '['), 0), "more than the format allows"},
      {of("\"\xff\":{}", 0), "damaged"},
  };
  for (const auto& [contents, cause] : files) check_refused(load_whole, contents, cause);
}

TEST_CASE("a path that cannot be used is named") {
  const Folder folder;
  const Array x = array({1.0F});
  CHECK(contains(message_of<FileError>([&] { load_npy(folder / "{absent}"); }), "{absent}\": No such file"));
  CHECK(contains(message_of<FileError>([&] { load_npy(folder.path); }), "it is a folder"));
  CHECK(contains(message_of<FileError>([&] { save_npy(folder.path, x); }), "it is a folder"));
  CHECK(contains(message_of<FileError>([&] { save_npy(folder / "absent/x", x); }), "x\": No such file"));
}

TEST_CASE("a failed save leaves the old file whole, and nothing else") {
  const Folder folder;
  const fs::path path = folder.write("old", "precious");
  const auto refusal = [&](auto save) { return message_of<FileError>(save); };
  CHECK(contains(refusal([&] { save_npy(path, zeros({2}, bf16)); }), "NumPy has no bf16"));
  CHECK(contains(refusal([&] { save_safetensors(path, {{"\xff", zeros({2})}}); }), "UTF-8"));
  CHECK(contains(refusal([&] { save_safetensors(path, {{"__metadata__", zeros({2})}}); }), "reserves"));
  CHECK(contains(
      refusal([&] { detail::write_file(path, [](std::ostream& out) { (out << "half").setstate(std::ios::badbit); }); }),
      "cannot save"));
  CHECK_THROWS_AS(save_npy(path, take(array({1, 2}), array({7}), 0)), ShapeError);
  CHECK(folder.read("old") == "precious");
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("a file may be named in any script, and an error spells the name") {
  const Folder folder;
  const fs::path path = folder.path / u8"Zoë 模型";
  CHECK(contains(message_of<FileError>([&] { load_npy(path); }), "Zoë 模型"));
  for (const int value : {1, 2}) {
    save_npy(path, array({value}));
    CHECK(load_npy(path).item<int>() == value);
  }
  CHECK(fs::directory_iterator(folder.path)->path() == path);
}

#ifndef _WIN32  // where links need a privilege, and permissions are the folder's
TEST_CASE("a save follows a link and keeps permissions") {
  const Folder folder;
  const auto private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("real", "old"), private_file);
  fs::create_symlink("real", folder / "link");
  save_npy(folder / "link", array({0.0F, 1.0F, 2.0F}));
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(folder.read("real") == numpy_file("vector"));
  CHECK(fs::status(folder / "real").permissions() == private_file);
}
#endif

TEST_CASE("files for tests/fixtures/read_back.py", "[.export]") {
  const nn::StateDict typed = Fixture("files").under("typed");
  REQUIRE_NOTHROW(save_safetensors("typed.safetensors", typed));
  for (const auto& [name, value] : typed) {
    if (value.dtype() != bf16) save_npy(name + ".npy", value);
  }
}
