// Every element-wise function in every dtype, against the host; promotion; and the bits that fusion must not change.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/functions.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

std::vector<Real> hard_values(DType dtype) {
  if (dtype == boolean) return {0, 1};
  const Real highest = highest_of(dtype), lowest = lowest_of(dtype), bits = 8 * size_of(dtype);
  std::vector<Real> values{0, 1, 2, 3, 7, 100, bits - 1, bits, highest, highest - 1, lowest, lowest + 1, -1, -2, -7};
  if (is_float(dtype)) {
    const Real least = std::ldexp(Real{1}, format_of(dtype).lowest_exponent);
    values.insert(values.end(), {-Real{0},         0.5,      -0.5,      1.5,         2.5, 0.1,  -0.9, 1e-3,
                                 3.14159265,       -20.25,   255.5,     65519,       3e9, -3e9, 1e19, least,
                                 ulp_of(0, dtype), infinite, -infinite, not_a_number});
  }
  for (Real& value : values) value = is_float(dtype) ? rounded(value, dtype) : wrapped(Wide(value), dtype);
  return values;
}

/// Three operands: each pair of hard values, then ordinary ones, up to `size`.
std::vector<Host> operands_in(DType dtype, size_t size) {
  const std::vector<Real> hard = hard_values(dtype);
  std::mt19937 generator(1);
  std::vector<Host> operands(3, Host{{size}, dtype});
  for (size_t k = 0; k < size; ++k) {
    const std::array picks{k, k / hard.size(), k + k / hard.size()};
    for (size_t n = 0; n < 3; ++n) {
      const Real ordinary = std::ldexp(Real(generator()) - 0x1p31, -28 - static_cast<int>(generator() % 5));
      operands[n].values.push_back(k < hard.size() * hard.size() ? hard[picks[n] % hard.size()]
                                                                 : rounded(ordinary, dtype));
    }
  }
  return operands;
}

// Enough to fill a device of one compute unit: aligned vectors on a GPU, and on a CPU a ragged last one.
constexpr size_t length = 2056;

/// Integers that become f32 take the code of f32, so one of their dtypes stands for all.
bool is_tried(const Function& function, DType dtype) {
  return function.takes(dtype) && (is_float(dtype) || function.on_integers != nullptr || dtype == i16);
}

void check_functions(DType dtype) {
  const std::vector<Host> operands = operands_in(dtype, length);
  const Arrays inputs{upload(operands[0]), upload(operands[1]), upload(operands[2])};
  Arrays results;
  for (const Function& function : functions) {
    if (is_tried(function, dtype)) results.push_back(function(inputs));
    if (!function.takes(dtype)) CHECK_THROWS_AS(function(inputs), TypeError);
  }
  eval(results);
  auto result = results.begin();
  for (const Function& function : functions) {
    if (!is_tried(function, dtype)) continue;
    INFO(function.name << " of " << dtype);
    const Host found = download(*result++), expected = function.on_host(operands);
    const std::string wrong = difference(found, expected, function.ulps_in(found.dtype));
    const size_t k = wrong.starts_with("element") ? std::stoul(wrong.substr(8)) : 0;
    INFO("at " << operands[0].values[k] << ", " << operands[1].values[k] << ", " << operands[2].values[k]);
    CHECK(wrong == "");
  }
}

void check_casts(DType from) {
  const Host x = operands_in(from, length)[0];
  const Array input = upload(x);
  Arrays results;
  for (const DType to : all_dtypes) results.push_back(astype(input, to));
  eval(results);
  for (const Array& result : results) {
    INFO(from << " to " << result.dtype());
    CHECK(difference(result, host::astype(x, result.dtype())) == "");
  }
}

void check_dtypes(const char* narrowing, const std::vector<DType>& dtypes) {
  INFO(narrowing);
  const DeviceScope scope(narrowed_device(narrowing));
  for (const DType dtype : dtypes) {
    check_functions(dtype);
    check_casts(dtype);
  }
}

}  // namespace

TEST_CASE("every function and cast agrees with the host") {
  check_dtypes(gpu_shapes, {all_dtypes.begin(), all_dtypes.end()});
  check_dtypes(cpu_shapes, {boolean, i8, u64, f32});
}

TEST_CASE("the other dtypes agree in a CPU's wide vectors", "[large]") {
  check_dtypes(cpu_shapes, {i16, i32, i64, u8, u16, u32, f16, bf16, f64});
}

TEST_CASE("arrays promote as the array API standard says") {
  const std::vector<std::array<DType, 3>> rows{
      {boolean, i8, i8}, {boolean, f16, f16}, {i8, i32, i32},   {u8, u32, u32},  {u8, i8, i16},
      {u16, i8, i32},    {u8, i64, i64},      {u32, i32, i64},  {i64, f16, f16}, {u64, f32, f32},
      {f16, bf16, f32},  {f16, f32, f32},     {bf16, f64, f64}, {f32, f64, f64}, {boolean, u64, u64}};
  for (const auto& [a, b, both] : rows) {
    INFO(a << " with " << b);
    CHECK((ones({2}, a) + ones({2}, b)).dtype() == both);
    CHECK(where(true, ones({2}, b), ones({2}, a)).dtype() == both);
    CHECK(concat({ones({2}, a), ones({2}, b)}).dtype() == both);
  }
  CHECK((array<uint8_t>({200}) + array<int8_t>({-100})).item<int>() == 100);
  CHECK_THROWS_AS(ones({2}, u64) + ones({2}, i8), TypeError);
}

TEST_CASE("a C++ number is weak") {
  const Array bytes = array<uint8_t>({3, 255}), ints = array({3, 7});
  CHECK(difference(bytes + 1, {{2}, u8, {4, 0}}) == "");
  CHECK(difference(ints * 0.5, {{2}, f32, {1.5, 3.5}}) == "");
  CHECK((ints / ints).dtype() == f32);
  CHECK((ones({2}, f16) * 0.5).dtype() == f16);
  CHECK((ones({2}, boolean) + 1).dtype() == i32);
  CHECK((Array(1) + 2).dtype() == i32);
  CHECK((Array(1) + 2.5).item<float>() == 3.5F);
  CHECK((Array(true) & false).dtype() == boolean);
  CHECK((array(2.0, f64) * ones({2})).dtype() == f64);

  // It keeps its full value until it meets an array.
  CHECK((array({1.0}) * 0.1).item<double>() == 0.1);
  CHECK((array<int64_t>({1}) + (int64_t{1} << 40)).item<int64_t>() == (int64_t{1} << 40) + 1);
  CHECK((array<uint64_t>({0}) + UINT64_MAX).item<uint64_t>() == UINT64_MAX);
  CHECK_THROWS_AS(bytes + 300, TypeError);
  CHECK_THROWS_AS(bytes + -1, TypeError);
}

TEST_CASE("clip and maximum let NaN win, and infinities lose") {
  const Array x = upload({{4}, f32, {-infinite, not_a_number, 4, infinite}});
  CHECK(difference(clip(x, 3, 5), {{4}, f32, {3, not_a_number, 4, 5}}) == "");
  CHECK(difference(maximum(x, 3), {{4}, f32, {3, not_a_number, 4, infinite}}) == "");
}

TEST_CASE("simplifying keeps NaN, infinities and the signs of zeros") {
  const Array x = upload({{4}, f32, {-Real{0}, infinite, not_a_number, -2}});
  const Arrays results{x + 0, x * 0, x - x, 0 - x, x * 1, -(-x), x / x, astype(x == x, f32)};
  eval(results);
  const Real nan = not_a_number, minus_zero = -Real{0};
  const Host expected{
      {8, 4}, f32, {0,   infinite,  nan, -2, minus_zero, nan,      nan, minus_zero, 0,          nan,      nan, 0,
                    0,   -infinite, nan, 2,  minus_zero, infinite, nan, -2,         minus_zero, infinite, nan, -2,
                    nan, nan,       nan, 1,  1,          1,        0,   1}};
  CHECK(difference(stack(results), expected) == "");
}

TEST_CASE("fusing changes no bit") {
  const auto formula = [](const Array& a, const Array& b) { return tanh(a * b + a) / (exp(b) + 3) - sin(a); };
  for (const auto& [narrowing, dtype] : {std::pair(cpu_shapes, f32), {gpu_shapes, f32}, {gpu_shapes, f16}}) {
    INFO(narrowing << ", " << dtype);
    const DeviceScope scope(narrowed_device(narrowing));
    const std::vector<Host> operands = operands_in(dtype, length);
    const Array a = upload(operands[0]), b = upload(operands[1]);
    const Host fused = download(formula(a, b));

    // A short part takes another vector width, and a reduction another kernel.
    const Index part = range(2001, 2004);
    CHECK(difference(formula(a(part), b(part)), host::select(fused, {{2001, 2002, 2003}})) == "");
    const Index ordinary = range(1300, _);
    CHECK(max(formula(a(ordinary), b(ordinary))).item<double>() ==
          *std::max_element(fused.values.begin() + 1300, fused.values.end()));

    const Unfused unfused;
    reset_stats();
    CHECK(difference(formula(a, b), fused) == "");
    CHECK(stats().launches == 8);
  }
}
