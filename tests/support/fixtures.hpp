// The files that tests/fixtures/write.py made with PyTorch and NumPy, and folders for the files that tests make.
#pragma once

#include <cmath>
#include <filesystem>
#include <kiln/kiln.hpp>

#include "catch.hpp"
#include "runtime.hpp"

namespace kiln::test {

inline std::filesystem::path fixture_path(const std::string& name) {
  return std::filesystem::path(KILN_FIXTURES) / (name + ".safetensors");
}

/// Arrays under names that read like paths.
struct Fixture {
  explicit Fixture(const std::string& file) : all(load_safetensors(fixture_path(file))) {}

  nn::StateDict under(const std::string& folder) const {
    nn::StateDict found;
    for (const auto& [key, value] : all) {
      if (key.starts_with(folder + '/')) found.emplace(key.substr(folder.size() + 1), value);
    }
    return found;
  }

  /// folder/0, folder/1, ...
  Arrays list(const std::string& folder) const {
    Arrays found;
    const auto next = [&] { return all.find(fmt::format("{}/{}", folder, found.size())); };
    while (next() != all.end()) found.push_back(next()->second);
    return found;
  }

  nn::StateDict all;
};

/// To within the rounding of a few steps in f32.
inline void check_like(const Arrays& actual, const Arrays& expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    REQUIRE(actual[i].shape() == expected[i].shape());
    REQUIRE(actual[i].dtype() == expected[i].dtype());
    const auto ours = actual[i].to_vector<double>(), theirs = expected[i].to_vector<double>();
    const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-5 * (1 + std::abs(b)); };
    CAPTURE(i, ours, theirs);
    CHECK(std::ranges::equal(ours, theirs, close));
  }
}

inline bool same_values(const nn::StateDict& a, const nn::StateDict& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.shape() == y.second.shape() && x.second.dtype() == y.second.dtype() &&
           x.second.template to_vector<double>() == y.second.template to_vector<double>();
  });
}

/// A scratch folder whose files go by name.
struct Folder : ScratchFolder {
  std::filesystem::path operator/(const std::string& name) const { return path / name; }
  std::string read(const std::string& name) const { return contents_of(path / name); }

  std::filesystem::path write(const std::string& name, const std::string& contents) const {
    overwrite(path / name, contents);
    return path / name;
  }
};

}  // namespace kiln::test
