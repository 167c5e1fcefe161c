// Reading some of a file's arrays, and leaving the rest.
#include <kiln/kiln.hpp>
#include <ops/io/safetensors_reader.hpp>

#include "../../support/files.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;
namespace fs = std::filesystem;

TEST_CASE("only the names asked for are loaded, whatever the others are") {
  const Folder folder;
  const std::string header =
      fmt::format("{{{},{},{},{}}}", entry("a", "U8", "2", "0,2"), entry("b", "I8", "1", "2,3"),
                  entry("complex", "C64", "1", "3,11"), entry("large", "U8", "1000000", "11,1000011"));
  const fs::path path = folder.write("x", safetensors_with(header) + "\1\2\3" + std::string(1'000'008, '\0'));
  reset_stats();
  const auto arrays = load_safetensors(path, {"b", "a"});
  CHECK(stats().peak_bytes == stats().bytes_in_use);
  REQUIRE(arrays.size() == 2);
  CHECK(arrays.at("a").to_vector<int>() == std::vector{1, 2});
  CHECK(arrays.at("b").item<int>() == 3);
  CHECK(load_safetensors(path, {}).empty());
  CHECK(load_safetensors_metadata(path).empty());
  CHECK(contains(message_of<FileError>([&] { load_safetensors(path, {"a", "c"}); }), "no array \"c\""));
  CHECK(contains(message_of<FileError>([&] { load_safetensors(path, {"complex"}); }), "\"C64\" is unsupported"));
}

TEST_CASE("only the shards of those names are needed") {
  const Folder folder;
  save_safetensors(folder / "here.safetensors", {{"a", array({1})}});
  folder.write("model.safetensors.index.json",
               R"({"weight_map": {"a": "here.safetensors", "b": "absent.safetensors"}})");
  CHECK(load_safetensors(folder.path, {"a"}).at("a").item<int>() == 1);
  CHECK(contains(message_of<FileError>([&] { load_safetensors(folder.path, {"b"}); }), "absent.safetensors"));
}

#ifndef _WIN32
TEST_CASE("a reader keeps the file that it checked, though a save replaces it") {
  const Folder folder;
  save_safetensors(folder / "x", {{"a", array({1, 2})}});
  detail::SafetensorsReader reader(folder / "x");
  save_safetensors(folder / "x", {{"another", array({7.0F})}});
  CHECK(reader.load("a", i64).to_vector<int>() == std::vector{1, 2});
}
#else
TEST_CASE("a reader keeps the file that it checked, and a save over it is refused meanwhile") {
  const Folder folder;
  save_safetensors(folder / "x", {{"a", array({1, 2})}});
  detail::SafetensorsReader reader(folder / "x");
  CHECK(contains(message_of<FileError>([&] { save_safetensors(folder / "x", {}); }), "has open"));
  CHECK(reader.load("a", i64).to_vector<int>() == std::vector{1, 2});
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path), {}) == 1);
}
#endif
