#include <kiln/npz.hpp>
#include <numeric>

#include "../../support/files.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

const fs::path fixtures = KILN_FIXTURES;

std::vector<int> counting(size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// An archive of any members.
fs::path zipped(const Folder& folder, const std::vector<std::pair<std::string, std::string>>& members) {
  detail::write_file(folder / "zipped", [&](std::ostream& out) {
    detail::zip::Writer archive(out);
    for (const auto& member : members) {
      archive.add(member.first, std::ssize(member.second), true, [&] {
        return [left = std::as_bytes(std::span(member.second))]() mutable { return std::exchange(left, {}); };
      });
    }
    archive.finish();
  });
  return folder / "zipped";
}

std::string refusal_of(const fs::path& path) {
  return message_of<FileError>([&] { load_npz(path); });
}

}  // namespace

TEST_CASE("the archives of numpy.savez and savez_compressed open") {
  const auto arrays = load_npz(fixtures / GENERATE("savez.npz", "savez_compressed.npz"));
  CHECK(arrays.size() == 6);
  for (const auto& [name, dtype] : {std::pair{"arr_0", u8}, {"f32", f32}, {"big_endian", i64}, {"layer/größe", f16}}) {
    CHECK(arrays.at(name).dtype() == dtype);
    CHECK(arrays.at(name).shape() == Shape{2, 3, 4});
    CHECK(arrays.at(name).to_vector<int>() == counting(24));
  }
  CHECK(arrays.at("scalar").item<float>() == 2.5F);
  CHECK(arrays.at("empty").shape() == Shape{2, 0});
}

TEST_CASE("what is saved comes back, and the same arrays give the same file") {
  const Folder folder;
  auto arrays = load_npz(fixtures / "savez.npz");
  arrays.emplace("", Array(1));
  arrays.emplace("x.npy", array(counting(1'100'000)));  // of two pieces
  save_npz(folder / "stored", arrays);
  save_npz_compressed(folder / "compressed", arrays);
  CHECK(fs::file_size(folder / "compressed") < fs::file_size(folder / "stored") / 2);
  CHECK(same_values(load_npz(folder / "stored"), arrays));
  save_npz(folder / "again", load_npz(folder / "compressed"));
  CHECK((folder.read("again") == folder.read("stored")));

  save_npz(folder / "stored", {});
  CHECK(load_npz(folder / "stored").empty());
}

TEST_CASE("archives for tests/fixtures/read_back.py", "[.export]") {
  nn::StateDict typed = Fixture("files").under("typed");
  typed.erase("bf16");
  REQUIRE_NOTHROW(save_npz("stored.npz", typed));
  save_npz_compressed("compressed.npz", typed);
}

TEST_CASE("only the names asked for are loaded") {
  const fs::path path = fixtures / "mixed.npz";
  CHECK(load_npz(path, {"x"}).at("x").to_vector<int>() == counting(24));
  CHECK(contains(message_of<FileError>([&] { load_npz(path, {"y"}); }), "no array \"y\""));
  CHECK(contains(message_of<FileError>([&] { load_npz(path, {"labels"}); }), R"("labels": its dtype "<U3")"));
  CHECK(contains(refusal_of(path), "safetensors"));
}

TEST_CASE("an archive that is cut or changed at any byte is refused, or gives the right values") {
  const Folder folder;
  const nn::StateDict arrays{{"x", array(counting(5))}};
  (GENERATE(true, false) ? save_npz : save_npz_compressed)(folder / "whole", arrays);
  const std::string whole = folder.read("whole");
  for (size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    CHECK(contains(refusal_of(folder.write("bad", whole.substr(0, at))), "cannot load"));
    std::string changed = whole;
    changed[at] ^= 1;
    if (!refusal_of(folder.write("bad", changed)).empty()) continue;
    const auto loaded = load_npz(folder / "bad");  // no checksum covers a name
    REQUIRE(loaded.size() == 1);
    CHECK(loaded.begin()->second.to_vector<int>() == counting(5));
  }
}

TEST_CASE("other archives and files are told apart") {
  const Folder folder;
  const std::string npy = npy_with("{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}", "\7");
  CHECK(load_npz(zipped(folder, {{"a/", ""}, {"a/x.npy", npy}, {"__MACOSX/a/._x.npy", "?"}})).at("a/x").item<int>() ==
        7);
  CHECK(contains(refusal_of(zipped(folder, {{"model/data.pkl", "\x80"}})), "torch.save"));
  CHECK(contains(refusal_of(zipped(folder, {{"x.npy", npy}, {"notes.txt", "hello"}})),
                 "\"notes.txt\": it is not a .npy"));
  CHECK(contains(refusal_of(zipped(folder, {{"x.npy", npy}, {"x", npy}})), "twice"));
  CHECK(contains(refusal_of(zipped(folder, {{"x.npy", npy + "?"}})), "more follows"));
  CHECK(contains(refusal_of(zipped(folder, {{"x.npy", npy.substr(0, npy.size() - 1)}})), "cut short"));
  CHECK(contains(refusal_of(folder.write("x", npy)), "load_npy"));
  CHECK(contains(refusal_of(folder.path), "it is a folder"));
}

TEST_CASE("a small archive that unpacks past the limit is refused at once") {
  const Folder folder;
  save_npz_compressed(folder / "x", {{"x", array(std::vector<uint8_t>(8 << 20))}});
  const Headroom headroom(4 << 20);
  CHECK_THROWS_AS(load_npz(folder / "x"), OutOfMemory);
}

TEST_CASE("a failed save leaves the old archive whole, and nothing else") {
  const Folder folder;
  const fs::path path = folder.write("old", "precious");
  const Array sound = array({1, 2});
  const auto refusal = [&](const std::string& name, const Array& x) {
    return message_of<FileError>([&] { save_npz(path, {{"a", sound}, {name, x}}); });
  };
  CHECK(contains(refusal("b", zeros({2}, bf16)), "\"b\": NumPy has no bf16"));
  for (const std::string& name : {std::string("\xff"), std::string("b\0c", 3), std::string(70'000, 'b')}) {
    CHECK(contains(refusal(name, sound), "UTF-8"));
  }
  CHECK_THROWS_AS(save_npz(path, {{"a", sound}, {"b", broadcast_to(sound, {int64_t{1} << 40, 2})}}), OutOfMemory);
  CHECK_THROWS_AS(save_npz_compressed(path, {{"a", sound}, {"b", take(sound, array({7}), 0)}}), ShapeError);
  fs::permissions(path, fs::perms::owner_read);
  CHECK(contains(refusal("b", sound), "read-only"));
  CHECK(folder.read("old") == "precious");
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
}
