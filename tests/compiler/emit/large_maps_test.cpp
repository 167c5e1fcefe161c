// The shapes that a GPU's maps and gathers take once they fill the device, against the host.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"
#include "operands.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

Host plus(const Host& a, const Host& b) {
  const Host other = host::broadcast_to(b, a.shape);
  return tabulated(a.shape, a.dtype, [&](const Place& place) { return a[place] + other[place]; });
}

void check_one_launch(const Array& found, const Host& expected) {
  CAPTURE(expected.shape, expected.dtype);
  CHECK(contains(explain({found}), "1 launch"));
  CHECK(difference(found, expected) == "");
}

}  // namespace

TEST_CASE("vectors pass the ends of odd rows, and leave the last elements to single work-items") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const DType dtype = GENERATE(u8, bf16);
  const Host x = counted({23, 9, 45}, dtype), row = counted({23, 1, 45}, dtype);
  check_one_launch(on_device(x) + on_device(row), plus(x, row));
}

TEST_CASE("a map that would fill the device twice takes two vectors at once", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Host x = counted({30, 204}, i32), row = counted({204}, i32);
  check_one_launch(on_device(x) + on_device(row), plus(x, row));
}

TEST_CASE("operands that lie by columns go through tiles of any shape") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const auto [shape, dtype] =
      GENERATE(std::pair(Shape{2, 136, 72}, f16), std::pair(Shape{2, 67, 131}, f32), std::pair(Shape{3, 1100, 3}, i16));
  const Host x = counted(shape, dtype), turned = host::transpose(x, {0, 2, 1}), y = counted(turned.shape, dtype);
  check_one_launch(transpose(on_device(x), {0, 2, 1}) + on_device(y), plus(turned, y));
}

TEST_CASE("runs shorter than a sector are taken in tiles") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Host x = counted({24, 3, 20, 8}, u8), turned = host::transpose(x, {2, 1, 0, 3}), y = counted(turned.shape, u8);
  check_one_launch(transpose(on_device(x), {2, 1, 0, 3}) + on_device(y), plus(turned, y));
}

TEST_CASE("a gather takes rows as vectors, aligned, unaligned or odd, and reads a strided table in place") {
  const DeviceScope scope(narrowed_device(GENERATE(gpu_shapes, cpu_shapes)));
  const Host table = counted({50, 41}, f32);
  const Host rows = tabulated({120}, i32, [](const Place& place) { return place[0] * 13 % 100 - 50; });
  const auto taken = [&](const Shape& shape, const std::function<Real(int64_t, int64_t)>& element) {
    return tabulated(shape, f32, [&](const Place& place) {
      return element((static_cast<int64_t>(rows.values[place[0]]) + 50) % 50, place[1]);
    });
  };
  const Array flat = reshape(on_device(table), {-1});
  for (const int64_t first : {0, 1}) {
    check_one_launch(take(reshape(flat(range(first, first + 2000)), {50, 40}), on_device(rows), 0),
                     taken({120, 40}, [&](int64_t row, int64_t k) { return table.values[first + row * 40 + k]; }));
  }
  check_one_launch(take(on_device(table), on_device(rows), 0),
                   taken({120, 41}, [&](int64_t row, int64_t k) { return table.values[row * 41 + k]; }));
  check_one_launch(take(on_device(table)(_, range(_, _, 2)), on_device(rows), 0),
                   taken({120, 21}, [&](int64_t row, int64_t k) { return table.values[row * 41 + 2 * k]; }));
}

TEST_CASE("a map of a large concatenation or padding is applied to the pieces") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Host a = counted({70, 261}, i16), b = counted({70, 40}, i16), both = counted({70, 301}, i16);
  const Array joined = concat({on_device(a), on_device(b)}, 1) + on_device(both);
  check_one_launch(joined, plus(host::concat(a, b, 1), both));

  const Host row = counted({263}, i16), padded = tabulated({72, 263}, i16, [&](const Place& place) {
                                          const bool inside = place[0] % 71 != 0 && place[1] % 262 != 0;
                                          return inside ? a.values[(place[0] - 1) * 261 + place[1] - 1] : 0;
                                        });
  const Array framed = pad(on_device(a), 1) + on_device(row);
  check_one_launch(framed, plus(padded, row));
}

TEST_CASE("slices of a padding read the array itself, and select the border") {
  const DeviceScope scope(narrowed_device(GENERATE(gpu_shapes, cpu_shapes)));
  const Host a = counted({5, 9, 12}, i32);
  const auto element = [&](int64_t plane, int64_t row, int64_t column) {
    const bool inside = plane >= 2 && plane < 7 && row >= 2 && row < 11 && column >= 2 && column < 14;
    return inside ? a.values[((plane - 2) * 9 + row - 2) * 12 + column - 2] : -7;
  };
  const Array x = on_device(a);
  const auto check = [&](const auto& read, const auto& expected) {
    const Array found = read(pad(x, 2, -7));
    check_one_launch(found, tabulated({3, 6, 8}, i32, expected));
  };
  check([](const Array& u) { return 2 * u(range(0, 3), range(7, 13), range(3, 11)); },  // whole rows
        [&](const Place& p) { return 2 * element(p[0], p[1] + 7, p[2] + 3); });
  check([](const Array& u) { return 2 * u(range(6, 9), range(0, 12, 2), range(1, 16, 2)); },
        [&](const Place& p) { return 2 * element(p[0] + 6, 2 * p[1], 2 * p[2] + 1); });
  check(
      [](const Array& u) {
        const Array interior = u(range(2, 5), range(3, 9), range(4, 12));
        return interior - swapaxes(u(range(3, 6), range(0, 8), range(10, 16)), 1, 2);
      },
      [&](const Place& p) { return element(p[0] + 2, p[1] + 3, p[2] + 4) - element(p[0] + 3, p[2], p[1] + 10); });
}
