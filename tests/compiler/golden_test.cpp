// Kernels whose text is kept in golden/, for people to read. KILN_TEST_GOLDEN=write rewrites them.
// Needs no device.
#include <kiln/kiln.hpp>

#include "../support/catch.hpp"
#include "../support/paper.hpp"
#include "../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// The kernel's file in golden/ holds its text, without the helpers.
void check_golden(const std::string& name, const detail::Plan& plan) {
  REQUIRE(plan.sources.size() == 1);
  const std::filesystem::path file = std::filesystem::path(KILN_GOLDEN_FOLDER) / (name + ".cl");
  if (detail::environment("KILN_TEST_GOLDEN") == "write") overwrite(file, plan.sources[0].text);
  INFO("if the change is meant, run again with KILN_TEST_GOLDEN=write");
  CHECK(plan.sources[0].text == contents_of(file));
}

Array softmax_of(const Array& x) {
  const Array e = exp(x - max(x, -1, keepdims));
  return e / sum(e, -1, keepdims);
}

}  // namespace

TEST_CASE("a GPU's kernels read as they did") {
  const OnPaper device(paper::h100);
  const Array a = given({4096, 1024}), b = given({4096, 1024});
  check_golden("map_gpu", plan_for({tanh(a * b + 1)}));
  check_golden("softmax_gpu", plan_for({softmax_of(a)}));
}

TEST_CASE("a CPU's kernels read as they did") {
  const OnPaper device(paper::cpu);
  const Array a = given({4096, 1024}), b = given({4096, 1024});
  check_golden("map_cpu", plan_for({tanh(a * b + 1)}));
}
