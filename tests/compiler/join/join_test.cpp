// Which commands of a plan share a launch, and what their table says.
// Needs no device.
#include <compiler/join/join.hpp>
#include <compiler/join/joined_kernel.hpp>
#include <kiln/kiln.hpp>

#include "../../support/catch.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using detail::Join;
using detail::JoinedPlan;
using detail::PhaseTable;
using detail::Plan;

JoinedPlan joined(const Plan& plan, const detail::Target& target = paper::h100) {
  return detail::join_launches(plan, plan.sources, {}, target);
}

/// Two launches a layer.
Array layers(Array x, int count, DType dtype = bf16) {
  const int64_t width = x.shape()[1];
  for (int layer = 0; layer < count; ++layer) x = softmax(matmul(x, given({width, width}, dtype)));
  return x;
}

/// Commands with one kernel, which reads its first buffer and writes its second.
Plan moves(const std::vector<std::pair<int, int>>& pairs) {
  Plan plan = plan_for({exp(given({1000}))});
  const detail::Command model = plan.commands.at(0);
  plan.commands.clear();
  for (const auto& [from, to] : pairs) {
    detail::Command& command = plan.commands.emplace_back(model);
    command.arguments[0].index = from, command.arguments[1].index = to;
  }
  return plan;
}

/// For each phase, how many of those before it have to end first.
std::vector<size_t> waits_of(const Join& join) {
  const size_t phases = join.end - join.first, pitch = (join.table.size() - PhaseTable::rows) / phases;
  std::vector<size_t> waits(phases);
  for (size_t phase = 0; phase < phases; ++phase) {
    const uint64_t awaited = join.table[PhaseTable::rows + phase * pitch + PhaseTable::awaited];
    while (static_cast<uint32_t>(join.table[PhaseTable::spans + waits[phase]]) < awaited) ++waits[phase];
  }
  return waits;
}

}  // namespace

TEST_CASE("like layers share their bodies, and other depths and sizes the whole kernel") {
  const OnPaper device(paper::h100);
  const Plan plan = plan_for({layers(given({1, 512}, bf16), 20)});
  const JoinedPlan twenty = joined(plan);
  REQUIRE(twenty.joins.size() == 1);
  CHECK(twenty.joins[0].end - twenty.joins[0].first == plan.commands.size());
  CHECK(twenty.source.name == fmt::format("joined_{}_kernels", plan.sources.size()));
  CHECK(joined(plan_for({layers(given({1, 512}, bf16), 24)})).source.text == twenty.source.text);
}

TEST_CASE("two commands are joined only if they are slight, and the whole plan") {
  const OnPaper device(paper::h100);
  const Plan slight = plan_for({layers(given({1, 32}), 1, f32)}),
             heavier = plan_for({layers(given({1, 2048}), 1, f32)});
  REQUIRE(slight.commands.size() == 2);
  CHECK(joined(slight).joins.size() == 1);
  REQUIRE(heavier.commands.size() < 4);
  CHECK(joined(heavier).joins.empty());
  CHECK(joined(plan_for({layers(given({1, 32}), 1, f32), exp(given({1 << 28}))})).joins.empty());
}

TEST_CASE("only thin products by weights have their registers limited") {
  const OnPaper device(paper::h100);
  const auto is_limited = [](int64_t rows) {
    const JoinedPlan all = joined(plan_for({layers(given({rows, 512}, bf16), 8)}));
    REQUIRE(all.joins.size() == 1);
    return all.source.needs_sm_90a && contains(all.source.text, "//maxnreg 80");
  };
  CHECK(is_limited(1));
  CHECK(!is_limited(32));
}

TEST_CASE("a joined kernel reads nothing as constant") {
  const OnPaper device(paper::h100);
  const Plan plan = plan_for({layers(given({3, 101}), 4, f32)});
  const auto has = [&](const char* part) {
    return std::ranges::any_of(plan.sources, [&](const auto& source) { return contains(source.text, part); });
  };
  REQUIRE((has("restrict") && has("ld.global.nc")));
  const JoinedPlan all = joined(plan);
  REQUIRE(all.joins.size() == 1);
  CHECK(all.joins[0].end - all.joins[0].first == plan.commands.size());
  CHECK(!contains(all.source.text, "restrict"));
  CHECK(!contains(all.source.text, ".nc"));
}

TEST_CASE("nor does it where a phase is itself a merged kernel") {
  const OnPaper device(paper::h100);
  const Plan plan = plan_for({layers(given({8, 64}), 4, f32), layers(given({8, 64}), 4, f32)});
  REQUIRE(std::ranges::any_of(plan.sources, [](const auto& source) {
    return contains(source.name, "_more") && contains(source.text, "restrict x0;");
  }));
  const JoinedPlan all = joined(plan);
  REQUIRE(contains(all.source.text, "_more_"));
  CHECK(!contains(all.source.text, "restrict"));
}

TEST_CASE("a phase waits if it reads what is written, or writes what is read or written") {
  const OnPaper device(paper::h100);
  const JoinedPlan all = joined(moves({{0, 1}, {0, 2}, {2, 3}, {4, 2}, {5, 2}, {4, 6}}));
  REQUIRE(all.joins.size() == 1);
  CHECK(waits_of(all.joins[0]) == std::vector<size_t>{0, 0, 2, 3, 4, 4});
}

TEST_CASE("a join ends before memory that it has released could be taken again") {
  const OnPaper device(paper::h100);
  Plan plan = moves(std::vector<std::pair<int, int>>(10, {0, 1}));
  plan.commands[1].taken = plan.commands[3].released = {0};
  plan.commands[5].taken = {1};
  const JoinedPlan all = joined(plan);
  REQUIRE(all.joins.size() == 2);
  CHECK(all.joins[0].end == 5);
}

TEST_CASE("a long plan is cut, to the limits on time and on arguments") {
  for (const int bytes : {4096, 1024}) {
    detail::Target target = paper::h100;
    target.argument_bytes = bytes;
    const OnPaper device(target);
    const Plan plan = plan_for({layers(given({1, 64}), 300, f32)});
    const JoinedPlan all = joined(plan, target);
    size_t phases = 0;
    for (const Join& join : all.joins) {
      phases += join.end - join.first;
      CHECK(join.end - join.first <= PhaseTable::most_phases);
      CHECK(8 * (std::ssize(join.arguments) + 1) <= target.argument_bytes);
    }
    CHECK(phases + 3 >= plan.commands.size());
  }
}

TEST_CASE("what takes long, or may, keeps its own launch") {
  const OnPaper device(paper::h100);
  CHECK(joined(plan_for({layers(given({4096, 4096}, bf16), 8)})).joins.empty());

  const auto between_layers = [](const Array& x, const auto& change) {
    return joined(plan_for({layers(change(layers(x, 8, f32)), 8, f32)})).joins.size();
  };
  const Array x = given({1, 256});
  CHECK(between_layers(x, [](const Array& y) { return y; }) == 1);
  CHECK(between_layers(x, [](const Array& y) { return sort(y); }) == 2);
  const auto through_a_cache = [](const Array& y) {
    Array cache = given({128, 256});
    cache.at(given({1}, i64)) = y;
    return sum(cache, 0, keepdims);
  };
  CHECK(between_layers(x, through_a_cache) == 1);
  // Few bytes, and much arithmetic.
  CHECK(between_layers(x, [](const Array& y) { return sum(sin(y * given({1 << 22, 1})), 0, keepdims); }) == 2);

  // Eight short launches are nothing beside this product.
  CHECK(joined(plan_for({layers(x, 4, f32), matmul(given({8192, 8192}), given({8192, 8192}))})).joins.empty());
}

TEST_CASE("a join gives way when its family's sizes have grown") {
  const OnPaper device(paper::h100);
  Plan plan = moves({{0, 1}, {1, 2}, {2, 3}, {3, 4}});
  Join join = joined(plan).joins.at(0);
  join.growing = {2};
  CHECK(detail::is_still_small(join, plan, {}, paper::h100));
  plan.commands[2].bytes = int64_t{1} << 30;
  CHECK(!detail::is_still_small(join, plan, {}, paper::h100));
}
