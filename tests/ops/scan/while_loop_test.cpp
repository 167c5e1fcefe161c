// while_loop() against the same loops on the host: alone, in gradients, in vmap() and in other loops.
#include <cmath>
#include <kiln/kiln.hpp>
#include <tests/support/catch.hpp>
#include <tests/support/paper.hpp>

using namespace kiln;
using namespace kiln::test;

namespace {

/// Counts from `start` up to `stop`.
Array count_up(const Array& start, const Array& stop, WhileOptions options = {}) {
  return while_loop([&](const Arrays& i) { return i[0] < stop; }, [](const Arrays& i) { return Arrays{i[0] + 1}; },
                    {start}, options)[0];
}

/// Multiplies by `factor` until the product reaches 100.
Array grow(const Array& x, const Array& factor, WhileOptions options) {
  return while_loop([](const Arrays& c) { return c[0] < 100; }, [&](const Arrays& c) { return Arrays{c[0] * factor}; },
                    {x}, options)[0];
}

}  // namespace

TEST_CASE("a loop ends where its condition first fails, or at max_steps") {
  const Array zero = array(std::vector{0})(0);
  for (const int stop : {0, 1, 2, 32, 33, 34, 65, 1000}) {
    CAPTURE(stop);
    const Array end = array(std::vector{stop})(0);
    CHECK(count_up(zero, end).item<int>() == stop);
    for (const int most : {0, 33, 256, 257, 300}) {
      CAPTURE(most);
      CHECK(count_up(zero, end, {.max_steps = most}).item<int>() == std::min(stop, most));
    }
  }
  CHECK(count_up(zero, 5, {.max_steps = 1}).item<int>() == 1);

  // The condition would hold again later, and for ever.
  int calls = 0;
  const auto condition = [&](const Arrays& i) { return ++calls, i[0] != 0; };
  const auto body = [&](const Arrays& i) { return ++calls, Arrays{i[0] + 1}; };
  CHECK(while_loop(condition, body, {zero})[0].item<int>() == 0);
  CHECK(calls == 2);
}

TEST_CASE("the host reads nothing for a short loop, and seldom for a long one") {
  {
    const OnPaper unreadable(paper::h100);
    CHECK(contains(explain({count_up(given({}, i32), 1000, {.max_steps = 256})}), "a scan of 255 steps"));
  }
  const Array zero = array(std::vector{0})(0), end = array(std::vector{10000})(0);
  reset_stats();
  CHECK(count_up(zero, end, {.max_steps = INT64_MAX}).item<int>() == 10000);
  CHECK(stats().launches < 100);
}

TEST_CASE("the steps after the end do not run the body on the last carry") {
  const Array data = array({1.0F, 2.0F, 4.0F});
  const auto total = [&](int count) {
    const auto add = [&](const Arrays& c) { return Arrays{c[0] + 1, c[1] + data(c[0])}; };
    return while_loop([&](const Arrays& c) { return c[0] < count; }, add, {0, 0.0})[1].item<float>();
  };
  CHECK(total(3) == 7);
  CHECK(contains(message_of<ShapeError>([&] { total(INT32_MAX); }), "is out of range for an axis of size 3"));

  // At the end x is 0, where the body's slopes are not finite.
  const auto loss = [](const Arrays& at) {
    const auto step = [&](const Arrays& c) { return Arrays{c[0] - 1, c[1] + matmul(1 / c[0], at[0])}; };
    return while_loop([](const Arrays& c) { return c[0] > 0; }, step, {full({1}, 2), 0.0}, {.max_steps = 4})[1];
  };
  CHECK(value_and_grad(loss, {ones({1})}).grads[0].item<float>() == 1.5);
}

TEST_CASE("gradients reach the carry and what is captured") {
  for (const std::optional<int64_t> most : {std::optional<int64_t>(60), std::optional<int64_t>()}) {
    const auto [value, grads] = value_and_grad([&](const Arrays& at) { return grow(at[0], at[1], {most}); },
                                               {array(1, f32), array(1.125, f32)});
    const double power = std::pow(1.125, 40);  // the first above 100
    CHECK(std::abs(value.item<double>() / power - 1) < 1e-5);
    CHECK(std::abs(grads[0].item<double>() / power - 1) < 1e-5);
    CHECK(std::abs(grads[1].item<double>() / (40 * power / 1.125) - 1) < 1e-5);
  }
}

TEST_CASE("each slice of vmap stops on its own") {
  const Array starts = array({0, 50}), stops = array({0, 3, 70});
  for (const std::optional<int64_t> most : {std::optional<int64_t>(), {60}, {INT64_MAX}}) {
    const auto row = [&](const Arrays& start) {
      return vmap([&](const Arrays& stop) { return Arrays{count_up(start[0], stop[0], {most})}; }, {stops});
    };
    CHECK(vmap(row, {starts})[0].to_vector<int>() == std::vector{0, 3, most == 60 ? 60 : 70, 50, 50, 70});
  }

  const Array xs = array({1.0F, 30.0F, 200.0F}), two = array(2, f32);
  const std::vector<float> slopes{128, 4, 1};
  const auto grown = [&](WhileOptions options) {
    return [&two, options](const Arrays& x) { return Arrays{grow(x[0], two, options)}; };
  };
  CHECK(vjp([&](const Arrays& x) { return vmap(grown({}), x); }, {xs}, {1}).derivatives[0].to_vector<float>() ==
        slopes);
  const auto each = [&](WhileOptions options) {
    return vmap([&](const Arrays& x) { return vjp(grown(options), x, {1}).derivatives; }, {xs})[0];
  };
  CHECK(each({.max_steps = 8}).to_vector<float>() == slopes);
  CHECK(contains(message_of<Error>([&] { each({}); }), "while_loop: a gradient within vmap() needs max_steps"));
}

TEST_CASE("a loop within another needs max_steps") {
  const auto nested = [](WhileOptions options) {
    const auto step = [&](const Arrays& /*carry*/, const Arrays& stop) {
      return ScanResult{{}, vmap([&](const Arrays& own) { return Arrays{count_up(0, own[0], options)}; }, stop)};
    };
    return scan(step, {}, {array({1, 2, 3, 9}, {2, 2})}).outputs[0];
  };
  CHECK(nested({.max_steps = 4}).to_vector<int>() == std::vector{1, 2, 3, 4});
  CHECK(contains(message_of<Error>([&] { nested({}); }), "within another. Give it max_steps"));
}

TEST_CASE("each step of each slice draws anew, and the draw that ends the loop is kept") {
  random::seed(1);
  const auto until_small = [](const Arrays& x) {
    const auto draw = [](const Arrays& c) { return Arrays{random::uniform({}), c[1] + 1}; };
    return while_loop([](const Arrays& c) { return c[0] >= 0.25; }, draw, {x[0], 0});
  };
  const Arrays ends = vmap(until_small, {ones({1000})});
  for (const float last : ends[0].to_vector<float>()) REQUIRE(last < 0.25);
  double steps = 0;
  for (const int count : ends[1].to_vector<int>()) steps += count;
  CHECK(std::abs(steps / 1000 - 4) < 0.5);  // geometric, so the mean of these has a deviation of 0.11
}

TEST_CASE("while_loop says what is wrong") {
  const auto same = [](const Arrays& c) { return c; };
  const auto positive = [](const Arrays& c) { return c[0] > 0; };
  CHECK(contains(message_of<ShapeError>([&] { while_loop(positive, same, {ones({3})}); }),
                 "while_loop: the condition must give one boolean, but gave [3]"));
  CHECK(contains(message_of<TypeError>([&] { while_loop([](const Arrays& c) { return c[0]; }, same, {1}); }),
                 "while_loop: the condition must give a boolean, but gave i32"));
  const auto halve = [](const Arrays& c) { return Arrays{c[0] / 2}; };
  CHECK(contains(message_of<TypeError>([&] { while_loop(positive, halve, {1}); }),
                 "while_loop: the body must keep its carry's dtype"));
  CHECK(contains(message_of<ShapeError>([&] { while_loop(positive, same, {1}, {.max_steps = -1}); }),
                 "while_loop: max_steps cannot be -1"));
}
