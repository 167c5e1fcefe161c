// Users' own element-wise operations and kernels.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Floats = std::vector<float>;

Floats floats(const Array& x) { return x.to_vector<float>(); }

CustomKernel filler(const std::string& header, const std::string& value) {
  return {.name = "fill", .outputs = {"y"}, .header = header, .body = "y[get_global_id(0)] = " + value + ";"};
}

Array filled_by(const CustomKernel& kernel) { return kernel({}, {.outputs = {{{2}, f32}}, .groups = 2})[0]; }

}  // namespace

TEST_CASE("a snippet fuses with its neighbours, and into a reduction") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const CustomOp limit{.name = "limit", .code = "if (a > b) return b;\nreturn a;"};
  const Array x = arange(100, f32);
  const Array y = limit(x * 2, 50) + 1, total = sum(limit(x, 10));
  reset_stats();
  const Floats values = floats(y);
  CHECK(total.item<float>() == 45 + 900);
  CHECK(stats().launches == 2);
  for (int k = 0; k < 100; ++k) CHECK(values[k] == static_cast<float>(std::min(2 * k, 50) + 1));
}

TEST_CASE("a snippet's operands are promoted, and its result is a value of its dtype") {
  const CustomOp twice{.name = "twice", .code = "a + a"};
  CHECK((twice(full({20}, 200, u8)) < 150).to_vector<bool>() == std::vector(20, true));
  const CustomOp odd{.name = "odd", .code = "popcount(a) % 2 * 4", .dtype = u32, .result = boolean};
  CHECK(floats(odd(arange(5))) == Floats{0, 1, 1, 0, 1});
  const CustomOp mix{.name = "mix", .code = "a + b * c + d"};
  CHECK(floats(mix(array({1, 2}, {2, 1}), array({10, 20}), 0.5, true)) == Floats{7, 12, 8, 13});
}

TEST_CASE("one name with two bodies runs each body") {
  const Array x = array<float>({1, 2});
  const Array plus = CustomOp{.name = "f", .code = "a + 10"}(x), times = CustomOp{.name = "f", .code = "a * 10"}(x);
  CHECK(floats(plus - times) == Floats{1, -8});
  CHECK(floats(plus) == Floats{11, 12});
  CHECK(floats(times) == Floats{10, 20});

  // Planned together, and with macros and functions of the same names.
  const Arrays results{filled_by(filler("#define N 1\nint f(void) { return N; }", "f()")),
                       filled_by(filler("#define N 2\nint f(void) { return N; }", "f()")),
                       filled_by(filler("#define N 2\nint f(void) { return N; }", "-f()"))};
  CHECK(floats(concat(results)) == Floats{1, 1, 2, 2, -2, -2});
}

TEST_CASE("code that does not compile is shown with the compiler's message, and spoils nothing") {
  const Array x = array<float>({1, 2}) + 1;
  for (const Array& broken :
       {CustomOp{.name = "broken", .code = "a + misspelt"}(x), filled_by(filler("", "a + misspelt"))}) {
    const std::string message = message_of<DeviceError>([&] { eval(broken, x); });
    INFO(message);
    CHECK(contains(message, "undeclared identifier 'misspelt'"));
    CHECK(contains(message, "a + misspelt;"));
  }
  CHECK(floats(x) == Floats{2, 3});
}

TEST_CASE("a kernel has work-groups, integers and zeroed outputs, and compiles once for all sizes") {
  const CustomKernel histogram{
      .name = "histogram", .inputs = {"x"}, .outputs = {"counts"}, .integers = {"width"}, .body = R"(
    const long i = get_group_id(0) * GROUP_SIZE + get_local_id(0);
    if (i < x_size) atomic_inc(&counts[x[i] / width]);)"};
  const auto counts = [&](const Array& x, int width) {
    const CustomKernel::Launch launch{
        .outputs = {{{3}, i32}}, .groups = (x.size() + 15) / 16, .group_size = 16, .integers = {width}, .zeroed = true};
    return floats(histogram({x}, launch)[0]);
  };
  CHECK(counts(arange(50), 20) == Floats{20, 20, 10});
  reset_stats();
  CHECK(counts(arange(90), 70) == Floats{70, 20, 0});
  CHECK(counts(arange(90), 40) == Floats{40, 40, 10});
  CHECK(counts(arange(0), 1) == Floats{0, 0, 0});
  CHECK(stats().compiles == 0);
}

TEST_CASE("a kernel sees views as dense arrays, and changes no input") {
  const CustomKernel copy{.name = "copy", .inputs = {"x"}, .outputs = {"y"}, .body = R"(
    for (long i = 0; i < y_size; ++i) y[i] = vload_half(i, x);)"};
  const Array x = array({1, 2, 3, 4, 5, 6}, {2, 3}, f16);
  CHECK(floats(copy({transpose(x)}, {.outputs = {{{6}}}})[0]) == Floats{1, 4, 2, 5, 3, 6});
  CHECK(floats(copy({x(1)}, {.outputs = {{{3}}}})[0]) == Floats{4, 5, 6});
}

TEST_CASE("users' derivatives join the others") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array({0.3, -1.2, 0.8});
  const CustomOp scaled_sine{.name = "scaled_sine",
                             .code = "sin(a) * b",
                             .derivative = [](const Arrays& in, const Array& result, const Array& grad) {
                               return Arrays{grad * cos(in[0]) * in[1], grad * result / in[1]};
                             }};
  const Mapping broadcast = [&](const Array& a) { return scaled_sine(a, a(0)); };
  CHECK(gradient_error(broadcast, x) < 1e-7);
  CHECK(gradient_error([&](const Array& a) { return weighted_gradient(broadcast, a); }, x) < 1e-7);

  const CustomKernel powers{
      .name = "powers",
      .inputs = {"x"},
      .outputs = {"squares", "cubes"},
      .body = "const long i = get_global_id(0);\nsquares[i] = x[i] * x[i];\ncubes[i] = squares[i] * x[i];",
      .derivative = [](const Arrays& in, const Arrays& out, const Arrays& grads) {
        return Arrays{2 * in[0] * grads[0] + 3 * out[0] * grads[1]};
      }};
  const auto both = [&](const Array& a) { return powers({a}, {.outputs = {{{3}, f64}, {{3}, f64}}, .groups = 3}); };
  CHECK(gradient_error([&](const Array& a) { return both(a)[0]; }, x) < 1e-7);
  CHECK(gradient_error([&](const Array& a) { return stack(both(a)); }, x) < 1e-7);

  const auto looped = [&](const Array& a) {
    const auto body = [&](const Arrays& carry, const Arrays&) {
      return ScanResult{{scaled_sine(both(carry[0])[0], a)}, {}};
    };
    return scan(body, {a}, {}, {.length = 2}).carry[0];
  };
  CHECK(gradient_error(looped, x) < 1e-7);
}

TEST_CASE("a mistake in the use of custom code throws at the call") {
  const Array x = ones({2});
  const CustomOp bare{.name = "bare", .code = "a"};
  const CustomKernel fill = filler("", "1");
  const auto differentiate = [&](const Mapping& f) {
    value_and_grad([&](const Arrays& at) { return sum(f(at[0])); }, {x});
  };
  const auto giving = [&](const Arrays& grads) {
    differentiate(CustomOp{.name = "f", .code = "a", .derivative = [=](const auto&...) { return grads; }});
  };
  const CustomKernel opaque{.name = "opaque", .inputs = {"x"}, .outputs = {"y"}, .body = "y[0] = x[0];"};
  const std::vector<std::pair<std::string, std::function<void()>>> mistakes{
      {R"(the name "a\"; b" is not an identifier)", [&] { CustomOp{.name = "a\"; b", .code = "a"}(x); }},
      {"f: a snippet cannot define a macro", [&] { CustomOp{.name = "f", .code = "# define N 2\nreturn N;"}(x); }},
      {"bare: cannot broadcast [2] with [3]", [&] { bare(x, ones({3})); }},
      {"bare: a snippet takes from 1 to 8 operands, not 0", [&] { bare(); }},
      {"bare, which has no derivative", [&] { differentiate(bare); }},
      {"cannot differentiate through bare",
       [&] { jvp([&](const Arrays& at) { return Arrays{bare(at[0])}; }, {x}, {x}); }},
      {"a custom kernel that has no derivative",
       [&] { differentiate([&](const Array& a) { return opaque({a}, {.outputs = {{}}})[0]; }); }},
      {"f: the derivative gave 0 gradients for 1 inputs", [&] { giving({}); }},
      {"the derivative of f: cannot broadcast [3] to [2]", [&] { giving({ones({3})}); }},
      {"fill: the kernel names 0 inputs, but was given 1", [&] { fill({x}, {.outputs = {{}}}); }},
      {"fill: cannot launch 1 groups of 1000000", [&] { fill({}, {.outputs = {{}}, .group_size = 1000000}); }},
  };
  for (const auto& [expected, mistake] : mistakes) {
    const std::string message = message_of<Error>(mistake);
    INFO(message);
    CHECK(contains(message, expected));
  }
}
