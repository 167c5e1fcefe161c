// The sweep's programs are the same everywhere, their bounds count what they must, and its check finds a wrong element.
#include <stdexcept>

#include "../../tests/support/catch.hpp"
#include "draft.hpp"
#include "kinds.hpp"
#include "report.hpp"
#include "verify.hpp"

namespace bench::sweep {
namespace {

using namespace kiln;
using test::contains;

TEST_CASE("a sweep draws the same programs with every compiler") {
  uint64_t digest = 0;
  for (int number = 0; number < 400; ++number) {
    for (const char c : to_string(draw(1, number, 100'000'000))) digest = digest * 131 + static_cast<uint64_t>(c);
  }
  // It changes with the kinds, and then a seed no longer names the programs that it did.
  CHECK(digest == 0xaa7e376306b5c4a8);
  CHECK(to_string(draw(1, 0, 100'000'000)) != to_string(draw(2, 0, 100'000'000)));
}

TEST_CASE("a sweep prints a program, counts its bytes, and finds one wrong element") {
  if (!current_device().features().f64) return test::skip("the device has no f64");
  Draft d(Dice(0, 0), 2048);
  const Value whole = d.input({{2000, 16}, bf16}), w = d.input({{8}, bf16});
  d.touch(whole, 0.5);
  const Value terms = d.apply(SWEEP_FORM(x(_, range(p.n, _)) + y), {whole, w}, {.n = 8});
  d.output(d.apply(SWEEP_FORM(sum(x * y, p.axes)), {terms, w}, {.axes = {1}}));
  d.program.strays = 1e-2;
  CHECK(to_string(d.program) == "a = bf16[2000, 16], b = bf16[8]: eval(sum((a(_, range(8, _)) + b) * b, {1}))");

  const Arrays inputs = make_inputs(d.program);
  Array result = stored(run(d.program, inputs)[0]);
  CHECK(least_bytes(d.program, inputs, {result}) == 2 * (2000 * 8 + 8 + 2000));
  const double rounding = verify(d.program, inputs, {result});
  CHECK(rounding > 0);
  CHECK(rounding < 1);

  result.at(1999) += 1;
  const std::string error = test::message_of<std::runtime_error>([&] { verify(d.program, inputs, {result}); });
  CHECK(contains(error, "1 of 2000 elements differ; element 1999 is"));
}

TEST_CASE("a sweep's summary has the median, the least bound by memory, the slower and the failed") {
  const std::string summary = summary_of({
      {.number = 0, .kind = "map", .fused = 100, .unfused = 200, .launch = 5, .moving = 85},
      {.number = 1, .kind = "map", .fused = 100, .unfused = 50, .launch = 5, .moving = 35, .slowdowns = {1.9, 2, 2.1}},
      {.number = 2, .kind = "map", .plan = "its plan", .fused = 100, .unfused = 100, .launch = 5, .computing = 15},
      {.number = 3, .kind = "map", .error = "it threw"},
  });
  for (const char* part : {"all                  3   40.0%   20.0%               40.0%", "timed again: 1\n",
                           "from 1.90 to 2.10", "its plan", "Failed: 1 of 4", "it threw"}) {
    INFO(summary);
    CHECK(contains(summary, part));
  }
}

}  // namespace
}  // namespace bench::sweep
