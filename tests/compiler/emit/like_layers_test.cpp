// Like layers share their kernels and the work of writing them, and layers that only look alike do not.
// Needs no device.
#include <compiler/plan/launch.hpp>
#include <kiln/kiln.hpp>
#include <set>

#include "../../support/catch.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using namespace kiln::test;
using detail::Plan;
using detail::PlanArgument;

namespace {

struct Work {
  size_t launches = 0;
  size_t written = 0;  // sources, equal or not
  size_t kernels = 0;
  size_t text = 0;
};

Work work_for(const Array& output) {
  Work work;
  const auto count = [&](const detail::Form& form) {
    if (form.launches == nullptr) return;
    std::set<const detail::KernelSource*> sources;
    for (const detail::Launch& launch : *form.launches) sources.insert(launch.source.get());
    work.written = sources.size();
  };
  const Plan plan = make_plan(graph_for({output}), detail::current_context().target(), {}, {.on_change = count});
  work.launches = plan.commands.size();
  work.kernels = plan.sources.size();
  for (const detail::KernelSource& source : plan.sources) work.text += source.text.size();
  return work;
}

/// With products, rows, a routine and pieces that share a launch.
Array layers(int count) {
  Array x = given({8, 64});
  for (int layer = 0; layer < count; ++layer) {
    const auto [low, high] = split<2>(softmax(matmul(x, given({64, 64})) * (layer + 2)), -1);
    x = cumsum(concat({low - high, low + high}, -1), -1);
  }
  return x;
}

Array tree_of_sums(int leaves) {
  const Array x = given({16}, i32);
  Arrays terms;
  for (int leaf = 0; leaf < leaves; ++leaf) terms.push_back(x + (leaf + 1));
  while (terms.size() > 1) {
    Arrays sums;
    for (size_t k = 0; k < terms.size(); k += 2)
      sums.push_back(k + 1 < terms.size() ? terms[k] + terms[k + 1] : terms[k]);
    terms = std::move(sums);
  }
  return terms[0];
}

std::vector<int> indices(const detail::Command& command, PlanArgument::Kind kind) {
  std::vector<int> found;
  for (const PlanArgument& argument : command.arguments) {
    if (argument.kind == kind) found.push_back(argument.index);
  }
  return found;
}

}  // namespace

TEST_CASE("thirty like layers write no more kernels than three") {
  const OnPaper device(GENERATE(paper::h100, paper::cpu));
  const Work few = work_for(layers(3)), many = work_for(layers(30));
  CHECK(many.launches >= 9 * few.launches);
  CHECK(many.written == few.written);
  CHECK(many.kernels == few.kernels);
  CHECK(many.text == few.text);
}

TEST_CASE("a wide graph thirty times the size has few more kernels") {
  const OnPaper device(paper::h100);
  const Work few = work_for(tree_of_sums(500)), many = work_for(tree_of_sums(15'000));
  CHECK(many.written == many.kernels);
  CHECK(many.kernels <= 5 * few.kernels);
  CHECK(many.text <= 6 * few.text);
}

TEST_CASE("like parts that fill several launches share a kernel, whatever stands between them") {
  const OnPaper device(paper::least);
  Arrays outputs;
  for (int k = 0; k < 200; ++k) outputs.push_back(k % 7 == 0 ? exp(given({16})) : given({16}) * given({16}));
  const Plan plan = plan_for(outputs);
  CHECK(plan.commands.size() >= 5);
  CHECK(plan.sources.size() <= 3);
}

TEST_CASE("sections that share a draft each get their own buffers, windows and scalars") {
  const OnPaper device(paper::h100);
  const Array table = given({8, 64});
  const Plan plan = plan_for({table(1) * 2, table(2) * 3}, {.fusion = false});
  REQUIRE(plan.commands.size() == 2);
  CHECK(plan.sources.size() == 1);
  for (const auto kind : {PlanArgument::Kind::buffer, PlanArgument::Kind::offset, PlanArgument::Kind::scalar})
    CHECK(indices(plan.commands[0], kind) != indices(plan.commands[1], kind));
}

TEST_CASE("sections that differ only in what their values are do not share a draft") {
  const OnPaper device(paper::h100);
  const auto kernels = [](const Arrays& outputs) { return plan_for(outputs, {.fusion = false}).sources.size(); };
  const int64_t n = 1 << 22;
  const Array a = given({2 * n}), b = given({2 * n}), c = given({2 * n});
  const Array low = a(range(0, n)), high = a(range(n, 2 * n)), other = b(range(n, 2 * n));
  CHECK(kernels({a + b, a + c}) == 1);
  CHECK(kernels({a + b, c + c}) == 2);                // one value, or two
  CHECK(kernels({low + high, low + other}) == 2);     // one buffer, or two
  CHECK(kernels({-high, -b(range(1, n + 1))}) == 2);  // alignment
}
