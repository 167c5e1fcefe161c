// A scatter sorts indices that come again only once.
#include <kiln/opencl.hpp>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/room.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

// So many long rows are sorted on any GPU.
constexpr int rows = 300, count = 600, columns = 8192;

std::vector<int> drawn(int step, int size = count) {
  std::vector<int> indices(size);
  for (int j = 0; j < size; ++j) indices[j] = j * j * step % 997 % (2 * rows) - rows;
  return indices;
}

/// Row j of the updates is j + 1 throughout.
std::vector<float> sums_for(std::span<const int> indices) {
  std::vector<float> sums(rows);
  for (size_t j = 0; j < indices.size(); ++j) sums[(indices[j] + rows) % rows] += static_cast<float>(j + 1);
  return sums;
}

struct Scatters {
  Array summed(const Array& indices) const { return index_add(zeros({rows, columns}), indices, updates, 0); }

  /// Checks the result, and gives the launches.
  int64_t launches(const Array& indices, std::span<const int> values) const {
    const Array sums = summed(indices);
    reset_stats();
    eval(sums);
    const int64_t launched = stats().launches;
    CHECK(sums(_, columns - 1).to_vector<float>() == sums_for(values));
    return launched;
  }

  DeviceScope scope{narrowed_device(gpu_shapes)};
  Array updates = evaluated(broadcast_to(reshape(arange(1, count + 1, 1, f32), {count, 1}), {count, columns}) * 1);

 private:
  static Array evaluated(const Array& x) { return eval(x), x; }
};

}  // namespace

TEST_CASE_METHOD(Scatters, "indices are sorted once, and their order is freed with them") {
  const int64_t before = stats().bytes_in_use;
  {
    const std::vector<int> values = drawn(7);
    const Array indices = array(values);
    const int64_t first = launches(indices, values);
    CHECK(launches(indices, values) <= first - 2);
    CHECK(launches(array(values), values) == first);
  }
  CHECK(stats().bytes_in_use == before);
}

TEST_CASE_METHOD(Scatters, "each slice of an array has its own order") {
  const std::vector<int> values = drawn(11, 2 * count);
  const Array edges = array(values, {2, count});
  const auto of_row = [&](int row) {
    return launches(edges(row), std::span(values).subspan(size_t{count} * row, count));
  };
  const int64_t first = of_row(0);
  CHECK(of_row(1) == first);
  CHECK(of_row(0) < first);
  CHECK(of_row(1) < first);
}

TEST_CASE_METHOD(Scatters, "only the newest orders are kept, and those give way when memory is short") {
  const std::vector<int> values = drawn(5);
  Arrays batches;
  for (int k = 0; k < 66; ++k) batches.push_back(array(values));
  const int64_t before = stats().bytes_in_use, first = launches(batches[0], values),
                each = stats().bytes_in_use - before;
  for (const Array& batch : batches) eval(summed(batch));
  CHECK(stats().bytes_in_use - before == 64 * each);
  CHECK(launches(batches.back(), values) < first);

  const Room room(0);
  const Array more = array(std::vector<uint8_t>(32 * each));
  CHECK(stats().bytes_in_use - before < 40 * each);
}

TEST_CASE_METHOD(Scatters, "indices that are written to are sorted again") {
  std::vector<int> values = drawn(13);
  Array indices = array(values);
  const int64_t first = launches(indices, values);
  indices.at(5) = values[5] = 123;
  eval(indices);
  CHECK(launches(indices, values) == first);
}

TEST_CASE_METHOD(Scatters, "the program's own buffer of indices is sorted every time") {
  const std::vector<int> values = drawn(17);
  const opencl::Memory memory(array(values));
  const Array indices = opencl::wrap(memory.get(), {count}, i32);
  const int64_t first = launches(indices, values);
  CHECK(launches(indices, values) == first);
}

TEST_CASE_METHOD(Scatters, "a bad index is reported every time") {
  std::vector<int> values = drawn(19);
  values[77] = 4321;
  const Array indices = array(values);
  for (int turn = 0; turn < 2; ++turn) CHECK_THROWS_AS(summed(indices).to_vector<float>(), ShapeError);
}

TEST_CASE_METHOD(Scatters, "the gradient of take shares the order, and follows new indices") {
  const Array table = zeros({rows, columns});
  std::vector<int64_t> launched;
  Array indices;
  for (const int step : {23, 23, 23, 29, 29}) {
    const std::vector<int> values = drawn(step);
    if (!indices.has_value() || launched.size() == 3) indices = array(values);
    const auto taken = [&](const Arrays& at) { return Arrays{take(at[0], indices, 0)}; };
    const Array gradient = vjp(taken, {table}, {updates}).derivatives[0];
    reset_stats();
    eval(gradient);
    launched.push_back(stats().launches);
    CHECK(gradient(_, 0).to_vector<float>() == sums_for(values));
  }
  CHECK(launched[1] < launched[0]);
  CHECK(launched == std::vector{launched[0], launched[1], launched[1], launched[0], launched[1]});
}

TEST_CASE_METHOD(Scatters, "vmap gives each slice of the indices its order") {
  const std::vector<int> values = drawn(31, 2 * count);
  const Array sums = vmap([&](const Arrays& at) { return Arrays{summed(at[0])}; }, {array(values, {2, count})})[0];
  for (int slice = 0; slice < 2; ++slice)
    CHECK(sums(slice, _, 0).to_vector<float>() == sums_for(std::span(values).subspan(size_t{count} * slice, count)));
}
