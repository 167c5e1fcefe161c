// Kernels whose text is kept in golden/, for people to read. KILN_TEST_GOLDEN=write rewrites them.
// Needs no device.
#include <kiln/kiln.hpp>

#include "../support/catch.hpp"
#include "../support/chains.hpp"
#include "../support/devices.hpp"
#include "../support/paper.hpp"
#include "../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// The file in golden/ holds the text of the plan's kernels, without the helpers.
void check_golden(const std::string& name, const detail::Plan& plan, size_t kernels = 1) {
  INFO(name);
  REQUIRE(plan.sources.size() == kernels);
  std::string text;
  for (const detail::KernelSource& source : plan.sources) text += (text.empty() ? "" : "\n") + source.text;
  const std::filesystem::path file = std::filesystem::path(KILN_GOLDEN_FOLDER) / (name + ".cl");
  if (detail::environment("KILN_TEST_GOLDEN") == "write") overwrite(file, text);
  INFO("if the change is meant, run again with KILN_TEST_GOLDEN=write");
  CHECK(text == contents_of(file));
}

Array softmax_of(const Array& x) {
  const Array e = exp(x - max(x, -1, keepdims));
  return e / sum(e, -1, keepdims);
}

/// The tile is forced, so that the files outlast a new table of costs.
void check_unit(const std::string& tile, const detail::Target& target, DType dtype, const Shape& a, const Shape& b) {
  const OnPaper device(target);
  const ForcedProducts forced(tile);
  const detail::Plan plan = plan_for({matmul(given(a, dtype), given(b, dtype))});
  CHECK(plan.sources.at(0).name == fmt::format("matmul_{}_{}", tile, dtype));
  check_golden("matmul_" + tile.substr(0, tile.find('_')), plan);
}

/// The plan for the last of h = next(h, x), over the rows x of a sequence.
detail::Plan plan_of_scan(const Shape& sequence, const std::function<Array(const Array&, const Array&)>& next) {
  const auto body = [&](const Arrays& h, const Arrays& x) { return ScanResult{{next(h[0], x[0])}, {}}; };
  return plan_for({scan(body, {given({sequence[1], sequence[2]})}, {given(sequence)}).carry[0]});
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

TEST_CASE("each unit for products reads as it did") {
  check_unit("direct_4x4x8", paper::gpu, f32, {8, 16}, {16, 8});
  check_unit("staged_64x64x16", paper::gpu, f32, {128, 64}, {64, 128});
  check_unit("mma_64x64x32", paper::a100, f16, {128, 128}, {128, 128});
  check_unit("wgmma_64x64x32", paper::h100, f16, {128, 128}, {128, 128});
  check_unit("bulk_128x128x32", paper::h100, f16, {128, 128}, {128, 128});
  check_unit("panels_64x64x64", paper::cpu, f32, {128, 128}, {128, 128});
  check_unit("dots_16x1x32", paper::cpu, f32, {128, 128}, {128});
  check_unit("sweep_1x2048x1", paper::cpu, f32, {128}, {128, 4096});
}

TEST_CASE("a convolution reads as it did") {
  const OnPaper device(paper::gpu);
  const ForcedProducts forced("staged_32x64x16");
  const detail::Plan plan = plan_for({conv2d(given({2, 8, 16, 16}), given({32, 8, 3, 3}), {.padding = 1})});
  CHECK(plan.sources.at(0).name == "conv_staged_32x64x16_f32");
  check_golden("convolution_gpu", plan);
}

TEST_CASE("a chain and the survey of its mask read as they did") {
  for (const auto& [name, target] : {std::pair("chain_wgmma", paper::h100), std::pair("chain_cpu", paper::cpu)}) {
    const OnPaper device(target);
    const auto head = [&] { return given({32, 1024, 64}, bf16); };
    check_golden(name, plan_for(causal_attention({head(), head(), head()})), 2);
  }
}

TEST_CASE("a sort reads as it did") {
  const OnPaper device(paper::gpu);
  const detail::Plan plan = plan_for({argsort(given({65536}))});
  CHECK(plan.sources.at(0).name.starts_with("sort_runs"));
  CHECK(plan.sources.at(1).name == "sort_merge");
  check_golden("sort_gpu", plan, 2);
}

TEST_CASE("a scan with a work-item for each row reads as it did") {
  for (const detail::Target& target : {paper::gpu, paper::cpu}) {
    const OnPaper device(target);
    const detail::Plan plan = plan_of_scan({100, 16, 64}, [](const Array& h, const Array& x) { return h * 0.9 + x; });
    REQUIRE(plan.commands.size() == 1);
    CHECK(contains(plan.commands[0].reason, "all run by one work-item for each independent row"));
    check_golden(target.gpu ? "scan_items_gpu" : "scan_items_cpu", plan);
  }
}

TEST_CASE("a scan with a work-group for each row reads as it did") {
  const OnPaper device(paper::h100);
  const Array w = given({16, 16});
  const detail::Plan plan =
      plan_of_scan({100, 8, 16}, [&](const Array& h, const Array& x) { return tanh(matmul(h, w) + x); });
  REQUIRE(plan.commands.size() == 1);
  CHECK(contains(plan.commands[0].reason, "all run by one work-group"));
  CHECK(contains(plan.commands[0].reason, "100% stay in registers"));
  check_golden("scan_groups_gpu", plan);
}

TEST_CASE("a scan whose rows meet, which is a loop of launches, reads as it did") {
  const OnPaper device({.local_bytes = 16 << 10});  // too little for one work-group to have all the rows
  const detail::Plan plan = plan_of_scan(
      {4, 64, 64}, [](const Array& h, const Array& x) { return x + max(h, 0, keepdims) * max(h, 1, keepdims); });
  REQUIRE(plan.notes.size() == 1);
  CHECK(contains(*plan.notes.begin(), "is a loop of launches"));
  CHECK(plan.commands.size() >= 4);
  check_golden("scan_launches_gpu", plan, 4);
}
