// Joined launches give the bits of separate ones. A CPU runs a GPU's too, with its work-groups on few threads.
#include <cmath>
#include <kiln/kiln.hpp>
#include <runtime/device/context.hpp>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"

using namespace kiln;

namespace {

// Without PTX, only kernels with work-groups of one size are joined.
Device joining() { return test::narrowed_device(current_device().is_gpu() ? "" : "shapes=gpu,group=64,join=1"); }
Device separate() { return test::narrowed_device(current_device().is_gpu() ? "join=0" : "shapes=gpu,group=64,join=0"); }

bool can_join() { return detail::context_of(joining()).target().joins; }

/// It has like layers, a size that grows, writes in place, scatters, a scalar that changes, and a checked index.
struct SmallDecoder {
  static constexpr int64_t width = 96, words = 50;

  explicit SmallDecoder(const Device& device) : scope(device) {
    const auto numbers = [](int64_t rows, int64_t seed) {
      std::vector<float> values(static_cast<size_t>(rows * width));
      for (float& value : values) value = static_cast<float>((seed = (seed * 75 + 74) % 65537) % 201 - 100) / 300;
      return array(values, {rows, width});
    };
    table = numbers(words, 1);
    for (int layer = 0; layer < 12; ++layer)
      weights.push_back(numbers(width, 2 + layer)), caches.push_back(numbers(64, 20));
  }

  Array step(int64_t token) {
    const Array place = array(std::vector{position - 64});
    Array x = take(table, array(std::vector{token}), 0);
    for (size_t layer = 0; layer < weights.size(); ++layer) {
      const Array row = matmul(x, weights[layer]);
      if (layer % 2 == 0) {
        caches[layer].at(range(position, position + 1)) = row;
      } else {
        caches[layer].at(place) = row;
      }
      const Array seen = caches[layer](range(0, position + 1));
      x = tanh(x + sum(seen * sum(seen * x, 1, keepdims), 0, keepdims) / static_cast<double>(position));
    }
    ++position;
    reset_stats();
    eval(x, caches);
    return x;
  }

  DeviceScope scope;
  Array table;
  Arrays weights, caches;
  int64_t position = 33;
};

}  // namespace

TEST_CASE("a decoder's launches are joined once it repeats, and no bit changes") {
  if (!can_join()) return test::skip("the device cannot join launches");
  struct Course {
    std::vector<std::vector<float>> results;
    std::vector<int64_t> launches;
  };
  const auto course_on = [](const Device& device) {
    Course course;
    SmallDecoder decoder(device);
    for (int64_t token = 0; token < 12; ++token) {
      const Array x = decoder.step(token);
      course.launches.push_back(stats().launches);
      course.results.push_back(x.to_vector<float>());
    }
    for (const Array& cache : decoder.caches) course.results.push_back(cache.to_vector<float>());
    return course;
  };
  const Course apart = course_on(separate()), together = course_on(joining());
  CHECK(together.results == apart.results);
  CHECK(apart.launches.back() >= 36);
  CHECK(together.launches.front() == apart.launches.front());
  CHECK(together.launches.back() <= 2);
}

TEST_CASE("a joined launch reports a bad index, and the profiler sees its phases") {
  if (!can_join()) return test::skip("the device cannot join launches");
  SmallDecoder decoder(joining());
  for (int64_t token = 0; token < 8; ++token) decoder.step(token);
  REQUIRE(stats().launches <= 2);

  profiler::start();
  decoder.step(0);
  const Profile profile = profiler::stop();
  CHECK(stats().launches >= 36);
  for (const Profile::Kernel& kernel : profile.kernels) CHECK(!kernel.name.starts_with("joined"));

  const Array spoilt = decoder.step(777);
  CHECK(stats().launches <= 2);
  CHECK(test::contains(test::message_of<ShapeError>([&] { spoilt.to_vector<float>(); }), "777"));
}

TEST_CASE("a CPU runs the short kernels of a lasting loop in one launch, and no bit changes") {
  if (current_device().is_gpu()) return test::skip("the device is a GPU");
  const auto course_on = [](const char* narrowing) {
    const DeviceScope scope(test::narrowed_device(narrowing));
    Array x = reshape(arange(24 * 24, f32), {24, 24}) / 600, weights = flip(x, 0) / 9;
    eval(x, weights);
    for (int turn = 0; turn < 130; ++turn) {
      for (int layer = 0; layer < 6; ++layer) {
        x.at(range(1, _)) = x(range(_, -1)) * 0.5 - sum(x) / (500 + turn);
        x = tanh(matmul(x, weights));
      }
      reset_stats();
      eval(x);
    }
    const int64_t launches = stats().launches;
    return std::pair(launches, x.to_vector<float>());
  };
  const auto apart = course_on("shapes=cpu,join=0"), together = course_on("shapes=cpu,join=1");
  CHECK(together.second == apart.second);
  CHECK(std::isnormal(together.second.back()));
  CHECK(apart.first >= 18);
  CHECK(together.first == 1);
}
