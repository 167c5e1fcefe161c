// Weights as they are published: in shards, and in floats of 8 bits.
#include <cmath>
#include <kiln/kiln.hpp>

#include "../../support/files.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

const std::string first = "model-00001-of-00002.safetensors", second = "model-00002-of-00002.safetensors",
                  index_name = "model.safetensors.index.json";

std::string index_with(const std::string& weight, const std::string& bias) {
  return fmt::format(
      R"({{"metadata": {{"total_size": 12, "more": [{{"weight_map": 1}}]}}, "weight_map": {{"weight": "{}", "bias": "{}"}}}})",
      weight, bias);
}

/// The state of a Linear(2, 1), as transformers lays it out.
struct Model : Folder {
  Model() {
    save_safetensors(path / first, {{"weight", state.at("weight")}}, {{"format", "pt"}});
    save_safetensors(path / second, {{"bias", state.at("bias")}}, {{"format", "pt"}});
    write(index_name, index_with(first, second));
    write("config.json", "{}");
    write("._model.safetensors", "from macOS");
  }

  std::string refusal() const {
    return message_of<FileError>([&] { load_safetensors(path); });
  }

  nn::StateDict state{{"weight", array({1.0F, 2.0F}, {1, 2})}, {"bias", array({3.0F})}};
};

}  // namespace

TEST_CASE("a model in shards loads by its index or its folder") {
  const Model model;
  for (const fs::path& path : {model / index_name, model.path, model / ""}) {
    CHECK(same_values(load_safetensors(path), model.state));
    CHECK(load_safetensors_metadata(path) == Metadata{{"format", "pt"}});
    nn::Linear layer(2, 1);
    nn::load(path, layer);
    CHECK(same_values(layer.state_dict(), model.state));
  }
}

TEST_CASE("a folder may hold its model in other ways") {
  const Model model;
#ifndef _WIN32
  SECTION("as links into a store of downloads") {
    const Folder snapshot;
    for (const std::string& name : {first, second, index_name}) {
      fs::rename(model / name, model / ("blob " + name + ".0"));
      fs::create_symlink(model / ("blob " + name + ".0"), snapshot / name);
    }
    CHECK(same_values(load_safetensors(snapshot.path), model.state));
    return;
  }
#endif
  SECTION("as a whole series with no index") { fs::remove(model / index_name); }
  SECTION("with an index from Windows") {
    model.write(index_name, "\xef\xbb\xbf" + index_with("./" + first, second) + "\r\n");
  }
  SECTION("beside another form of it") { save_safetensors(model / "consolidated.safetensors", {}); }
  SECTION("with an array in two shards, of which the index chooses") {
    save_safetensors(model / first, {{"weight", model.state.at("weight")}, {"bias", array({9.0F})}});
  }
  SECTION("as one file, with or without an index") {
    for (const std::string& name : {first, second, index_name}) fs::remove(model / name);
    save_safetensors(model / "model.safetensors", model.state);
    CHECK(same_values(load_safetensors(model.path), model.state));
    model.write(index_name, index_with("model.safetensors", "model.safetensors"));
  }
  CHECK(same_values(load_safetensors(model.path), model.state));
}

TEST_CASE("a folder that is incomplete or ambiguous is refused before anything is loaded") {
  const Model model;
  std::string cause;
  SECTION("a shard is missing") {
    fs::remove(model / second);
    cause = second + "\": No such file";
  }
  SECTION("and so is the index") {
    fs::remove(model / second);
    fs::remove(model / index_name);
    cause = "Fetch the missing files";
  }
  SECTION("a shard is cut short") {
    fs::resize_file(model / second, fs::file_size(model / second) - 1);
    cause = "cut short";
  }
  SECTION("the index is stale") {
    model.write(index_name, index_with(first, first));
    cause = "lacks the array \"bias\"";
  }
  SECTION("a newer file lies beside the index") {
    save_safetensors(model / "model.safetensors", model.state);
    cause = "Give the path";
  }
  SECTION("there are two indexes") {
    model.write("other.safetensors.index.json", index_with(first, second));
    cause = "Give the path";
  }
  SECTION("there are two models") {
    fs::remove(model / index_name);
    fs::rename(model / first, model / "best.safetensors");
    fs::rename(model / second, model / "last.safetensors");
    cause = R"("best.safetensors" and "last.safetensors")";
  }
  SECTION("there is none") {
    for (const std::string& name : {first, second, index_name}) fs::remove(model / name);
    cause = "no .safetensors file";
  }
  reset_stats();
  CAPTURE(model.refusal());
  CHECK(contains(model.refusal(), cause));
  CHECK(stats().peak_bytes == stats().bytes_in_use);
}

TEST_CASE("an index cannot lead out of its folder") {
  const Model model, other;
  const std::string outside = (other / second).generic_string(),
                    climb = "../" + other.path.filename().string() + "/" + second;
  for (const std::string& name : {outside, climb, "./" + climb, std::string(".."), std::string(),
                                  second + "\\u0000.txt", "..\\\\" + second, "C:" + second}) {
    model.write(index_name, index_with(first, name));
    CAPTURE(name);
    CHECK(contains(model.refusal(), "within the index's folder"));
  }
}

TEST_CASE("a bad index is refused with its cause") {
  const Model model;
  const std::vector<std::pair<std::string, std::string>> indexes{
      {"", "it is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {R"({"hidden_size": 8})", "no \"weight_map\""},
      {R"(["weight_map"])", "no \"weight_map\""},
      {R"({"weight_map": ["a"]})", "must map"},
      {R"({"weight_map": "a"})", "must map"},
      {R"({"weight_map": {"w": 1}})", "must map"},
      {R"({"weight_map": {"w": {"x": "a"}}})", "must map"},
      {R"({"weight_map": {"w": "a", "w": "b"}})", "twice"},
      {R"({"weight_map": {"w": "a")", "damaged"},
      {R"({"metadata": )" + std::string(1'000'000, '['), "too deeply"},
  };
  for (const auto& [text, cause] : indexes) {
    model.write(index_name, text);
    const std::string message = model.refusal();
    CAPTURE(message);
    CHECK(contains(message, index_name));
    CHECK(contains(message, cause));
  }
}

TEST_CASE("every float of 8 bits becomes the bf16 of its value") {
  const Fixture fixture("float8");
  REQUIRE(fixture.under("codes").size() == 5);
  const auto same = [](float a, float b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  for (const auto& [name, widened] : fixture.under("codes")) {
    CAPTURE(name);
    CHECK(widened.dtype() == bf16);
    CHECK(widened.shape() == Shape{16, 16});
    CHECK(std::ranges::equal(widened.to_vector<float>(), fixture.all.at("values/" + name).to_vector<float>(), same));
  }
}

TEST_CASE("a module takes weights of 8 bits") {
  const Folder folder;
  const std::string header =
      "{" + entry("weight", "F8_E4M3", "1,2", "0,2") + "," + entry("bias", "F8_E5M2", "1", "2,3") + "}";
  nn::Linear layer(2, 1);
  nn::load(folder.write("x", safetensors_with(header) + "\x38\xfe\x42"), layer);
  CHECK(same_values(layer.state_dict(), {{"weight", array({1.0F, -448.0F}, {1, 2})}, {"bias", array({3.0F})}}));
}

TEST_CASE("a file that another function reads is refused with the way to read it") {
  const fs::path fixtures = KILN_FIXTURES;
  const auto refusal = [&](const char* name) { return message_of<FileError>([&] { load_npy(fixtures / name); }); };
  CHECK(contains(refusal("bfloat16.npy"), "bfloat16"));
  CHECK(contains(refusal("bfloat16.npy"), "safetensors"));
  CHECK(contains(refusal("savez.npz"), "load_npz"));
  CHECK(contains(refusal("float8.safetensors"), "load_safetensors"));
}
