// Loads and saves pass through the host in pieces, and what cannot fit is refused before it is read.
#include <kiln/kiln.hpp>
#include <numeric>

#include "../../support/devices.hpp"
#include "../../support/files.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;
namespace fs = std::filesystem;

namespace {

constexpr int64_t mib = 1 << 20;

/// The zeros after `header` take no room on the disk.
fs::path with_hole(const Folder& folder, const std::string& header, int64_t bytes) {
  fs::resize_file(folder.write("sparse", header), header.size() + static_cast<size_t>(bytes));
  return folder / "sparse";
}

}  // namespace

TEST_CASE("a file past the limit is refused before the host reads it") {
  const Folder folder;
  array({1}).item<int>();  // opens the device
  const Headroom headroom(64 * mib);
  const fs::path npy =
      with_hole(folder, npy_with("{'descr': '<f4', 'fortran_order': False, 'shape': (268435456,)}"), 1024 * mib);
  CHECK(host_growth([&] { CHECK_THROWS_AS(load_npy(npy), OutOfMemory); }) < 32);

  const auto half = [](const char* name, int64_t at) {
    return entry(name, "U8", std::to_string(60 * mib), fmt::format("{},{}", at, at + 60 * mib));
  };
  const fs::path both =
      with_hole(folder, safetensors_with("{" + half("a", 0) + "," + half("b", 60 * mib) + "}"), 120 * mib);
  const int64_t in_use = stats().bytes_in_use;
  CHECK(host_growth([&] { CHECK_THROWS_AS(load_safetensors(both), OutOfMemory); }) < 32);
  CHECK(stats().bytes_in_use == in_use);
}

TEST_CASE("a view of more than any device holds is refused wherever it would reach the host") {
  const Folder folder;
  const fs::path path = folder.write("old", "precious");
  const Array huge = broadcast_to(array({1.0F}), {int64_t{1} << 40});
  CHECK_THROWS_AS(save_npy(path, huge), OutOfMemory);
  CHECK_THROWS_AS(save_safetensors(path, {{"a", array({1.0F})}, {"huge", huge}}), OutOfMemory);
  CHECK_THROWS_AS(to_device(huge, narrowed_device(gpu_shapes)), OutOfMemory);
  CHECK_THROWS_AS(huge.to_vector<float>(), OutOfMemory);
  CHECK(folder.read("old") == "precious");
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("a save does not hold its array on the host") {
  const Folder folder;
  const Array x = array(std::vector<uint8_t>(96 * mib, 7));
  kiln::sync();
  CHECK(host_growth([&] { save_npy(folder / "x", x); }) < 32);
  CHECK(fs::file_size(folder / "x") > 96 * mib);
}

TEST_CASE("an array of several pieces arrives in order") {
  const Folder folder;
  std::vector<int> numbers(2 * mib + 5);
  std::iota(numbers.begin(), numbers.end(), -1);
  const Array tail = array(numbers)(range(1, _));
  numbers.erase(numbers.begin());
  const auto is_right = [&](const Array& loaded) { return loaded.to_vector<int>() == numbers; };

  save_safetensors(folder / "x", {{"x", tail}, {"y", array({1})}});
  CHECK(is_right(load_safetensors(folder / "x").at("x")));
  CHECK(is_right(to_device(tail, narrowed_device(gpu_shapes))));

  save_npy(folder / "x", tail);
  CHECK(is_right(load_npy(folder / "x")));
  std::string swapped = folder.read("x");
  swapped[swapped.find("<i4")] = '>';
  for (size_t at = swapped.size() - 4 * numbers.size(); at < swapped.size(); at += 4)
    std::reverse(&swapped[at], &swapped[at + 4]);
  CHECK(is_right(load_npy(folder.write("x", swapped))));
}
