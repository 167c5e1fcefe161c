// Making, viewing, indexing, assigning to and printing arrays; random numbers; and what is said of a mistake.
#include <numeric>
#include <sstream>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// 0, 1, 2 ... in memory.
Array counting(const Shape& shape) {
  std::vector<int> values(static_cast<size_t>(shape.elements()));
  std::iota(values.begin(), values.end(), 0);
  return array(values, shape);
}

std::string differs(const Array& found, const Shape& shape, const std::vector<Real>& values) {
  return difference(found, {shape, i32, values});
}

template <class A>
concept MaxOfNumber = requires(A x) { max(x, 0.0); };
template <class A>
concept FloatSubscript = requires(A x) { x(0.7); };
template <class A>
concept AssignsToView = requires(A x) { x(0) = x; };
template <class A>
concept AssignsRegion = requires(A x) { x.at(0) = x.at(1); };
static_assert(!MaxOfNumber<Array> && !FloatSubscript<Array> && !AssignsToView<Array> && !AssignsRegion<Array>,
              "a call that would silently mean something else does not compile");

}  // namespace

TEST_CASE("arrays are made from data, or from nothing") {
  CHECK(difference(array({1.5F, 2.5F}), {{2}, f32, {1.5, 2.5}}) == "");
  CHECK(difference(array({1, 2, 3, 4}, {2, 2}), {{2, 2}, i32, {1, 2, 3, 4}}) == "");
  CHECK(difference(array({1, 2}, bf16), {{2}, bf16, {1, 2}}) == "");
  CHECK(difference(array(std::vector{true, false}), {{2}, boolean, {1, 0}}) == "");
  CHECK(difference(array(3, u16), {{}, u16, {3}}) == "");
  CHECK(difference(full({2, 1}, 0.25), {{2, 1}, f32, {0.25, 0.25}}) == "");
  CHECK(differs(arange(3), {3}, {0, 1, 2}) == "");
  CHECK(arange(-2).shape() == Shape{0});

  std::vector<int> values{1, 2};
  const Array copied = array(std::span(values));
  values[0] = 9;
  CHECK(differs(copied, {2}, {1, 2}) == "");

  const int64_t before = stats().bytes_in_use;
  const Array lazy = zeros({1 << 20, 1 << 20}) + arange(1 << 20);
  CHECK(stats().bytes_in_use == before);
}

TEST_CASE("subscripts mean what NumPy's do") {
  const Array a = counting({3, 4}), cube = counting({2, 3, 4});
  CHECK(differs(a(1), {4}, {4, 5, 6, 7}) == "");
  CHECK(differs(a(-1, -2), {}, {10}) == "");
  CHECK(differs(a(_, 0), {3}, {0, 4, 8}) == "");
  CHECK(differs(a(range(1, _), range(1, -1)), {2, 2}, {5, 6, 9, 10}) == "");
  CHECK(differs(a(range(_, _, -2), range(3, 0, -2)), {2, 2}, {11, 9, 3, 1}) == "");
  CHECK(differs(a(range(-100, 100, 2), 1), {2}, {1, 9}) == "");
  CHECK(differs(a(range(2, 1)), {0, 4}, {}) == "");
  CHECK(differs(a(0, range(_, _, INT64_MIN)), {1}, {3}) == "");
  CHECK(differs(cube(ellipsis, 1, newaxis), {2, 3, 1}, {1, 5, 9, 13, 17, 21}) == "");

  const Array rows = array({2, -3});
  CHECK(differs(a(rows), {2, 4}, {8, 9, 10, 11, 0, 1, 2, 3}) == "");
  CHECK(differs(a(rows, array({1, 3})), {2}, {9, 3}) == "");
  CHECK(differs(a(rows(_, newaxis), array({1, 3})), {2, 2}, {9, 11, 1, 3}) == "");
  CHECK(differs(cube(_, rows, 1), {2, 2}, {9, 1, 21, 13}) == "");
  CHECK(differs(cube(1, _, array({0, 3})), {2, 3}, {12, 16, 20, 15, 19, 23}) == "");  // picks that are apart go first
  CHECK(differs(a(a % 5 == 0), {3}, {0, 5, 10}) == "");
  CHECK(differs(a(_, array({true, false, false, true})), {3, 2}, {0, 3, 4, 7, 8, 11}) == "");
}

TEST_CASE("arrays are rearranged, joined and split") {
  const Array a = counting({2, 3});
  CHECK(differs(reshape(transpose(a), {-1})(range(1, 5)), {4}, {3, 1, 4, 2}) == "");
  CHECK(differs(swapaxes(counting({2, 1, 2}), 0, -1), {2, 1, 2}, {0, 2, 1, 3}) == "");
  CHECK(differs(broadcast_to(a(_, range(1, 2)), {2, 2}), {2, 2}, {1, 1, 4, 4}) == "");
  CHECK(differs(concat({a(_, range(2, _)), zeros({2, 0}, i32), -a}, 1), {2, 4}, {2, 0, -1, -2, 5, -3, -4, -5}) == "");
  CHECK(differs(stack({a(0), a(1) * 2}, -1), {3, 2}, {0, 6, 1, 8, 2, 10}) == "");
  const auto [left, middle, right] = split<3>(a, 1);
  CHECK(differs(left + middle * right, {2, 1}, {2, 23}) == "");
  CHECK(differs(take(a, array({2, -3}, {2, 1}), 1), {2, 2, 1}, {2, 0, 5, 3}) == "");
  CHECK(differs(take_along_axis(a, array({2, 0}, {2, 1})), {2, 1}, {2, 3}) == "");
  CHECK(differs(one_hot(array({2, 0}), 3, i32), {2, 3}, {0, 0, 1, 1, 0, 0}) == "");
}

TEST_CASE("every consumer honours strides") {
  const char* narrowing = GENERATE(cpu_shapes, gpu_shapes);
  const DeviceScope scope(narrowed_device(narrowing));
  for (const int64_t side : {3, 131, 132}) {
    INFO(narrowing << ": " << side);
    const Array m = counting({side, side});
    const auto sum_at = [&](const Place& at) { return Real((at[0] + at[1]) * (side + 1)); };
    CHECK(difference(m + transpose(m), tabulated(m.shape(), i32, sum_at)) == "");
  }
  const Array m = astype(counting({3, 4}), f32);
  const auto window = [&] { return (m + 1)(range(1, 3), range(1, 3)); };
  CHECK(window().to_vector<int>() == std::vector{6, 7, 10, 11});
  CHECK(to_string(window()) == "[[ 6,  7],\n [10, 11]]");
  CHECK(matmul(window(), window()).to_vector<int>() == std::vector{106, 119, 170, 191});
  CHECK(sum(window(), 0).to_vector<int>() == std::vector{16, 18});
}

TEST_CASE("a CPU's tiles take operands that lie by columns, of any width and however many", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(cpu_shapes));
  Arrays found;
  std::vector<Host> expected;
  for (const DType dtype : {u8, i16, f16, i32, f32, i64}) {  // Oclgrind widens a vector of booleans wrongly
    const Host x = tidy({2, 70, 137}, dtype);
    found.push_back(astype(transpose(upload(x), {0, 2, 1}), f32) + 1);
    expected.push_back(host::astype(host::transpose(x, {0, 2, 1}), f32));
    for (Real& value : expected.back().values) value += 1;
  }
  eval(found);
  for (size_t k = 0; k < found.size(); ++k) CHECK(difference(found[k], expected[k]) == "");

  const Array m = counting({70, 137});
  Array total = zeros({130, 70}, i32);
  for (int first = 0; first < 6; ++first) total += transpose(m(_, range(first, first + 130)));
  const auto total_at = [](const Place& at) { return Real(6 * (at[1] * 137 + at[0]) + 15); };
  CHECK(difference(total, tabulated(total.shape(), i32, total_at)) == "");
}

TEST_CASE("assignment keeps the shape and the dtype") {
  Array a = counting({2, 3});
  a.at(0) = 9;
  a.at(_, range(1, _)) *= array<int8_t>({2, 3});
  CHECK(differs(a, {2, 3}, {9, 18, 27, 3, 8, 15}) == "");
  a.at(a > 16) = 0;
  a.at(array({1, 0}), array({0, -1})) += array({10, 20});
  CHECK(differs(a, {2, 3}, {9, 0, 20, 13, 8, 15}) == "");
  a.at(a % 2 == 1) = array({1, 2, 3});
  a -= array<int64_t>({1}, {1, 1, 1});
  CHECK(differs(a, {2, 3}, {0, -1, 19, 1, 7, 2}) == "");

  CHECK_THROWS_AS(a += 0.5, TypeError);
  CHECK_THROWS_AS(a /= 2, TypeError);
  CHECK_THROWS_AS(a += ones({4, 2, 3}, i32), ShapeError);
  CHECK(differs(a, {2, 3}, {0, -1, 19, 1, 7, 2}) == "");
}

TEST_CASE("a write never shows through a copy") {
  Array a = counting({4});
  const Array b = a, c = a + 1, part = a(range(1, 3));
  a.at(1) = 50;
  eval(a);
  a *= 2;
  CHECK(differs(a, {4}, {0, 100, 4, 6}) == "");
  CHECK(differs(b, {4}, {0, 1, 2, 3}) == "");
  CHECK(differs(c, {4}, {1, 2, 3, 4}) == "");
  CHECK(differs(part, {2}, {1, 2}) == "");
}

TEST_CASE("the right side is read as it was before") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  constexpr int side = 1000, n = side * side;
  Array a = counting({side, side}), x = counting({n});
  a += transpose(a);
  x.at(range(1, n)) = x(range(0, n - 1));
  std::vector<int> symmetric(n), shifted(n);
  for (int k = 0; k < n; ++k) symmetric[k] = k + k % side * side + k / side, shifted[k] = std::max(k - 1, 0);
  CHECK(std::ranges::equal(a.to_vector<int>(), symmetric));
  CHECK(std::ranges::equal(x.to_vector<int>(), shifted));
}

TEST_CASE("an index out of range is reported by a read, and once by sync()") {
  const Array a = counting({4});
  for (const int64_t index : {int64_t{4}, int64_t{-5}, INT64_MAX, INT64_MIN}) {
    CHECK_THROWS_AS(take(a, array({index}), 0).item<int>(), ShapeError);
    CHECK(a(3).item<int>() == 3);
  }
  Array b = a;
  b.at(array({1 << 30})) = 1;
  eval(b);
  CHECK_THROWS_AS(kiln::sync(), ShapeError);
  CHECK_NOTHROW(kiln::sync());
}

TEST_CASE("arrays print as nested lists, and large ones in part") {
  CHECK(to_string(array(2.5, f32)) == "2.5");
  CHECK(to_string(array({true, false})) == "[true, false]");
  CHECK(to_string(array<int8_t>({65, -1})) == "[65, -1]");
  CHECK(to_string(zeros({0, 3})) == "[] of shape [0, 3]");
  CHECK(to_string(counting({2, 1, 2})) == "[[[0, 1]],\n\n [[2, 3]]]");
  CHECK(to_string(arange(int64_t{1} << 40, i64)) == "[0, 1, 2, ..., 1099511627773, 1099511627774, 1099511627775]");
  CHECK(fmt::format("{:.2f}", array({1.0F, 0.125F})) == "[1.00, 0.12]");
  std::ostringstream out;
  out << counting({2});
  CHECK(out.str() == "[0, 1]");
}

TEST_CASE("random values are fixed when the array is made") {
  const auto draw = [] {
    random::seed(7);
    const Array r = random::uniform({100});
    return std::array{r, random::uniform({100})};
  };
  const auto [r, s] = draw();
  const Host second = download(s), first = download(r);
  const auto [same_r, same_s] = draw();
  CHECK(difference(same_r, first) == "");
  CHECK(difference(same_s(range(3, 6)), host::select(second, {{3, 4, 5}})) == "");
  CHECK(difference(first, second) != "");

  const random::State state = random::state();
  const Array lazy = random::uniform({100});
  CHECK_FALSE(static_cast<bool>(any(lazy - lazy)));
  random::set_state(state);
  CHECK(static_cast<bool>(all(random::uniform({100}) == lazy)));

  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  CHECK(difference(draw()[0], first) == "");
}

TEST_CASE("the generator is Philox4x32-10") {
  // Its authors' known answer for a counter and a key of zeros starts with these two words.
  random::seed(0);
  CHECK(detail::random_bits({}).item<uint64_t>() == 0xe169c58d'6627e8d5);
}

TEST_CASE("a normal draw is Box and Muller's transform: its bits, or nearly so in PTX") {
  const auto largest_error = [] {
    random::seed(3);
    const Array found = random::normal({1 << 20});
    random::seed(3);
    const Array bits = detail::random_bits({1 << 20}), turn = astype(astype(bits, u32) >> 8, f32) * 0x1p-23;
    const Array radius = (astype(astype(bits >> 32, u32), f32) + 1) * 0x1p-32;
    return max(abs(found - sqrt(-2 * log(radius)) * detail::apply(detail::Op::cospi, {&turn}))).item<float>();
  };
  CHECK(largest_error() < 1e-5);
  const DeviceScope scope(narrowed_device(GENERATE(as<std::string>(), "ptx=0", least_gpu)));
  CHECK(largest_error() == 0);
}

TEST_CASE("random values have their distributions") {
  constexpr int count = 100'000;
  const auto check_fit = [](const Array& sample, const std::function<Real(Real)>& share_below, Real allowed) {
    std::vector<Real> values = download(sample).values;
    std::ranges::sort(values);
    Real largest = 0;
    for (int k = 0; k < count; ++k) largest = std::max(largest, std::abs(share_below(values[k]) - Real(k) / count));
    CHECK(largest < allowed);  // Kolmogorov's distance: 0.006 is passed once in 700 samples
    return std::pair(values.front(), values.back());
  };
  random::seed(1);
  for (const DType dtype : {bf16, f32, f64}) {
    INFO(dtype);
    const Real allowed = 0.006 + ulp_of(2, dtype);
    const auto [least, most] = check_fit(
        random::uniform({count}, 1, 3, dtype), [](Real x) { return (x - 1) / 2; }, allowed);
    CHECK(least >= 1);
    CHECK(most < 3);
    check_fit(
        random::normal({count}, 1, 2, dtype), [](Real x) { return std::erfc((1 - x) / std::sqrt(8)) / 2; }, allowed);
  }
}

#define CHECK_SAYS(Exception, call, ...)                                      \
  do {                                                                        \
    const std::string message = message_of<Exception>([&] { (void)(call); }); \
    for (const char* part : {__VA_ARGS__}) {                                  \
      INFO(#call " says: " << message << "\nwithout: " << part);              \
      CHECK(contains(message, part));                                         \
    }                                                                         \
  } while (false)

TEST_CASE("a mistake throws at the call, naming the op and the real shapes") {
  Array a = ones({2, 3});
  const Array ints = arange(3);
  reset_stats();
  CHECK_SAYS(ShapeError, a + ones({4}), "add", "[2, 3]", "[4]", "3 and 4");
  CHECK_SAYS(ShapeError, a > ones({4}), "greater", "[2, 3]", "[4]");
  CHECK_SAYS(ShapeError, where(ones({5}) > 0, a, 0), "where", "[5]", "[2, 3]");
  CHECK_SAYS(ShapeError, clip(a, ones({5}), 1), "clip", "[5]", "[2, 3]");
  CHECK_SAYS(ShapeError, matmul(ones({50, 128}), ones({512, 128})), "matmul", "[50, 128]", "[512, 128]", "Transpose");
  CHECK_SAYS(ShapeError, reshape(a, {4, -1}), "reshape", "[2, 3]", "[4, -1]");
  CHECK_SAYS(ShapeError, reshape(a, {-1, -1}), "reshape", "[-1, -1]");
  CHECK_SAYS(ShapeError, transpose(a, {0, 0}), "transpose", "twice");
  CHECK_SAYS(ShapeError, broadcast_to(a, {3}), "broadcast_to", "[2, 3]", "[3]");
  CHECK_SAYS(ShapeError, concat({a, ones({2, 4})}), "concat", "[2, 3]", "[2, 4]");
  CHECK_SAYS(ShapeError, stack({}), "stack", "no arrays");
  CHECK_SAYS(ShapeError, split(a, 2, 1), "split", "[2, 3]");
  CHECK_SAYS(ShapeError, sum(a, 2), "sum", "axis 2", "[2, 3]");
  CHECK_SAYS(ShapeError, softmax(a, -3), "softmax", "axis -3", "[2, 3]");
  CHECK_SAYS(ShapeError, a(2), "index 2", "[2, 3]");
  CHECK_SAYS(ShapeError, a(0, 0, 0), "3 indices", "[2, 3]");
  CHECK_SAYS(ShapeError, a(ints > 0), "mask", "[3]", "[2, 3]");
  CHECK_SAYS(ShapeError, range(0, 2, 0), "step");
  CHECK_SAYS(ShapeError, a.at(0) = ones({2}), "assignment", "[2]", "[3]");
  CHECK_SAYS(ShapeError, a.item<float>(), "item", "[2, 3]");
  CHECK_SAYS(ShapeError, bool(a), "[2, 3]", "all()");
  CHECK_SAYS(ShapeError, array({1, 2, 3}, {2, 2}), "array", "3 values", "[2, 2]");
  CHECK_SAYS(TypeError, a & a, "bitwise_and", "f32");
  CHECK_SAYS(TypeError, take(a, a, 0), "take", "f32");
  CHECK_SAYS(TypeError, ones({1}, u8) + 300, "add", "u8", "300");
  CHECK_SAYS(TypeError, ones({1}, u64) * ints, "multiply", "u64", "i32", "astype");
  CHECK_SAYS(TypeError, random::normal({2}, 0, 1, i32), "normal", "i32");
  CHECK_SAYS(Error, random::uniform({2}, 1, 0), "uniform", "[1, 0)");
  CHECK_SAYS(Error, Array() + 1, "holds nothing");
  CHECK_SAYS(Error, eval(Array()), "holds nothing");
  CHECK(stats().launches == 0);
}

TEST_CASE("past a limit the refusal is clear, and nothing is lost") {
  const Array widest = ones({1, 2, 1, 2, 1, 2, 1, 2});
  CHECK(sum(transpose(widest) + widest).item<int>() == 512);
  CHECK_SAYS(ShapeError, widest(newaxis), "8 axes");
  CHECK_SAYS(ShapeError, stack({widest, widest}), "8 axes");
  CHECK_SAYS(ShapeError, one_hot(astype(widest, i32), 2), "8 axes");

  constexpr int64_t huge = int64_t{1} << 32;
  CHECK_SAYS(ShapeError, zeros({2, -3}), "zeros", "negative");
  CHECK_SAYS(ShapeError, zeros({huge, huge}), "zeros", "2^56");
  CHECK_SAYS(ShapeError, zeros({huge, huge, 0}), "zeros", "2^56");
  CHECK_SAYS(ShapeError, zeros({SIZE_MAX}), "zeros", "2^56");
  CHECK_SAYS(ShapeError, ones({huge, 1}) * ones({huge}), "multiply", "2^56");
  CHECK_SAYS(ShapeError, matmul(ones({huge, 1}), ones({1, huge})), "matmul", "2^56");
  CHECK_SAYS(ShapeError, reshape(zeros({0}), {huge, huge}), "reshape");
  CHECK_SAYS(TypeError, arange(huge), "arange", "i32");

  const Array beyond = arange(int64_t{1} << 50, i64) + 1;
  CHECK_SAYS(OutOfMemory, eval(beyond), "8 PiB");
  CHECK_SAYS(OutOfMemory, beyond.to_vector<float>(), "8 PiB");
  CHECK(beyond(-1).item<int64_t>() == int64_t{1} << 50);
}

TEST_CASE("a device without f64 runs all else, and refuses that by name") {
  const DeviceScope scope(narrowed_device(least_gpu));
  CHECK(difference(mean(array({1, 2})) * 0.5, {{}, f32, {0.75}}, 3) == "");
  CHECK(array({0.5, 1.5}, f32).to_vector<double>() == std::vector{0.5, 1.5});
  CHECK_SAYS(TypeError, array({0.5}), "no f64");
  CHECK_SAYS(TypeError, astype(arange(2), f64), "no f64");
}
