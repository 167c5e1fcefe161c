// The kernels for tensor cores, generated for GPUs on paper and assembled by NVIDIA's ptxas.
// Needs no device.
#include <compiler/join/join.hpp>
#include <compiler/kernels/product/tiles.hpp>
#include <kiln/kiln.hpp>
#include <map>
#include <runtime/device/fast_paths.hpp>
#include <runtime/device/product_probe.hpp>
#include <set>

#include "../../support/assembler.hpp"
#include "../../support/catch.hpp"
#include "../../support/chains.hpp"
#include "../../support/devices.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using detail::KernelSource;
using detail::Target;

const Assembler assembler{KILN_CLANG, KILN_LIBCLC, KILN_PTXAS};
const Assembler for_v100{KILN_CLANG, KILN_LIBCLC, KILN_PTXAS_12};
constexpr std::string_view no_assembler = "it needs clang-16, libclc and ptxas";

const Assembler& assembler_for(const Target& target) { return target.ptx < 75 ? for_v100 : assembler; }

struct Numbers {
  std::string name;
  DType dtype;
  Precision precision = Precision::f32;
  std::string in_ptx = name;
};

const std::array<Numbers, 5> all_numbers{{{"f16", f16},
                                          {"bf16", bf16},
                                          {"tf32", f32, Precision::tf32},
                                          {"tf32x3", f32, Precision::tf32x3, "tf32"},
                                          {"f64", f64}}};

Array matrix(DType dtype) { return given({1024, 1024}, dtype); }

/// The output of a 3 x 3 convolution, or one of its gradients.
Array convolution(DType dtype, std::optional<size_t> gradient = {}, int64_t images = 2) {
  const Arrays at{given({images, 64, 32, 32}, dtype), given({64, 64, 3, 3}, dtype)};
  const auto layer = [](const Arrays& x) { return conv2d(x[0], x[1], {.padding = 1}); };
  if (!gradient) return layer(at);
  const auto loss = [&](const Arrays& x) { return sum(layer(x) * given({images, 64, 32, 32}, dtype)); };
  return value_and_grad(loss, at).grads[*gradient];
}

/// The ways in which operands reach the tensor cores.
const std::map<std::string, Array (*)(DType)> routes{
    {"plain", [](DType t) { return matmul(matrix(t), matrix(t)); }},
    {"layer", [](DType t) { return maximum(matmul(matrix(t), transpose(matrix(t))) + given({1024}, t), 0); }},
    {"transposed", [](DType t) { return matmul(transpose(matrix(t)), matrix(t)); }},
    {"both transposed", [](DType t) { return matmul(transpose(matrix(t)), transpose(matrix(t))); }},
    {"unaligned",
     [](DType t) {
       return matmul(given({1001, 1001}, t), given({1001, 1001}, t));
     }},
    {"cast",
     [](DType t) {
       return matmul(given({128, 1024}, t), astype(matrix(i8), t));
     }},  // thin, or it is stored
    {"convolution", [](DType t) { return convolution(t); }},
    {"input gradient", [](DType t) { return convolution(t, 0); }},
    {"large input gradient", [](DType t) { return convolution(t, 0, 64); }},  // whose operands are first reordered
    {"weight gradient", [](DType t) { return convolution(t, 1); }},           // which is cut into parts
};

struct Case {
  std::string tile, numbers, route;
  Target target = paper::h100;

  std::string name() const { return fmt::format("{} {} {} sm_{}", tile, numbers, route, target.ptx); }
};

/// Bulk copies take aligned matrices, and the rows of tf32 only along their terms.
bool takes(const detail::Tile& tile, const Numbers& numbers, const std::string& route) {
  if (tile.kernel != detail::TileKernel::bulk) return true;
  return route == "plain" || route == "layer" || (route.ends_with("transposed") && numbers.dtype != f32);
}

/// Every route into every tile for tensor cores that the target has.
std::vector<Case> all_cases(const Target& target) {
  std::vector<Case> cases;
  for (const Numbers& numbers : all_numbers) {
    for (const uint16_t number : detail::candidate_tiles(numbers.dtype, numbers.precision, target)) {
      const detail::Tile& tile = detail::forced_tile(number);
      if (!on_tensor_cores(tile)) continue;
      for (const auto& [route, make] : routes) {
        if (takes(tile, numbers, route)) cases.push_back({name_of(tile), numbers.name, route, target});
      }
    }
  }
  return cases;
}

/// Checks that it is the tile's kernel, and has its instruction.
KernelSource generate(const Case& which) {
  const Numbers& numbers = *std::ranges::find(all_numbers, which.numbers, &Numbers::name);
  const OnPaper device(which.target);
  const ForcedProducts forced(which.tile, numbers.precision);
  const detail::Plan plan = plan_for({routes.at(which.route)(numbers.dtype)});
  const auto kernel =
      std::ranges::find_if(plan.sources, [&](const auto& s) { return contains(s.name, "_" + which.tile); });
  REQUIRE(kernel != plan.sources.end());
  const bool wgmma = !which.tile.starts_with("mma");
  CHECK(kernel->needs_sm_90a == wgmma);
  CHECK(contains(kernel->text, wgmma ? "wgmma.mma_async" : "mma.sync"));
  CHECK(contains(kernel->text, fmt::format(".{0}.{1}.{1}", numbers.dtype == f64 ? "f64" : "f32", numbers.in_ptx)));
  return *kernel;
}

/// Kernels that spill, with their bytes of stack from Clang 16 and ptxas 13.0; f16 stands for bf16 too. No other kernel
/// may spill, and these no more. NVIDIA's compiler makes other PTX: from that of libNVVM 13.0 the first group spills
/// too, by 8 to 288 bytes, and the second does not.
const std::map<std::string, int> known_spills{
    {"mma_128x128x16 f16 weight gradient sm_90", 88},
    {"mma_128x128x16 tf32x3 both transposed sm_90", 72},
    {"mma_128x128x16 tf32x3 cast sm_90", 56},
    {"mma_128x128x16 tf32x3 convolution sm_90", 104},
    {"mma_128x128x16 tf32x3 input gradient sm_90", 80},
    {"mma_128x128x16 tf32x3 large input gradient sm_90", 72},
    {"mma_128x128x16 tf32x3 layer sm_90", 56},
    {"mma_128x128x16 tf32x3 plain sm_90", 56},
    {"mma_128x128x16 tf32x3 transposed sm_90", 56},
    {"mma_128x128x16 tf32x3 unaligned sm_90", 160},
    {"mma_128x128x16 tf32x3 weight gradient sm_90", 168},
    {"mma_32x32x64 tf32x3 plain sm_90", 8},
    {"wgmma_128x128x32 f16 input gradient sm_90", 368},
    {"wgmma_128x128x32 f16 unaligned sm_90", 656},
    {"wgmma_128x128x32 f16 weight gradient sm_90", 840},
    {"wgmma_128x128x32 tf32 unaligned sm_90", 136},

    {"mma_32x32x64 tf32x3 layer sm_90", 8},
    {"wgmma_128x128x32 f16 convolution sm_90", 304},
    {"wgmma_128x128x32 f16 large input gradient sm_90", 40},
    {"wgmma_128x128x32 tf32 input gradient sm_90", 208},
    {"wgmma_128x64x32 f16 unaligned sm_90", 280},
    {"wgmma_256x128x32 f16 input gradient sm_90", 112},
    {"wgmma_256x128x32 f16 unaligned sm_90", 272},
    {"wgmma_64x128x32 f16 weight gradient sm_90", 224},
};

void check_assembly(const Case& which) {
  INFO(which.name());
  const Assembly assembly = assembler_for(which.target).assemble(generate(which), which.target);
  INFO(assembly.log);
  const auto known = known_spills.find(detail::replaced(which.name(), "bf16", "f16"));
  CHECK(assembly.stack_bytes <= (known == known_spills.end() ? 0 : known->second));
  CHECK(!assembly.serialised);
}

/// Each tile on one route, and one tile of each kernel on every route.
bool is_representative(const Case& which) {
  if (which.tile.ends_with("_64x64x32") && (which.numbers == "bf16" || which.numbers == "tf32")) return true;
  return which.route == "layer" && (which.numbers == "f16" || which.numbers == "tf32");
}

/// For compute capability 8.0, ptxas refuses a kernel that declares over 48 KiB of local memory.
constexpr Target ampere{.ptx = 80, .compute_units = 108};

}  // namespace

TEST_CASE("every tile for tensor cores has a kernel of its own for every route") {
  std::set<std::string> tiles;
  for (const Target& target : {paper::v100, paper::t4, paper::a100, paper::h100}) {
    std::set<std::string> texts;
    for (const Case& which : all_cases(target)) {
      INFO(which.name());
      CHECK(texts.insert(generate(which).text).second);
      CHECK((target.wgmma || which.tile.starts_with("mma")));
      CHECK((target.ptx >= 80 || which.numbers == "f16"));
      tiles.insert(which.tile);
    }
  }
  CHECK(std::ssize(tiles) == std::ranges::count_if(detail::tile_table(), detail::on_tensor_cores));
}

TEST_CASE("a kernel that spills, or keeps an array in memory, is caught", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  KernelSource crowded = generate({"mma_128x128x16", "f16", "plain"});
  crowded.group_size = 1024;  // which leaves 64 registers for 128 sums
  CHECK(assembler.assemble(crowded, paper::h100).stack_bytes > 0);

  KernelSource indexed = generate({"mma_64x64x32", "f16", "plain"});
  indexed.text = detail::replaced(indexed.text, "MMA(sums[r][c]", "MMA(sums[r][(c + stage) % 4]");
  CHECK(assembler.assemble(indexed, paper::h100).stack_bytes > 0);
}

TEST_CASE("the probe for mma.sync assembles", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  for (const Target& target : {paper::h100, ampere})
    CHECK(assembler.assemble(detail::mma_probe().source(), target).stack_bytes == 0);
}

TEST_CASE("so does the probe for bulk copies", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  CHECK(assembler.assemble(detail::bulk_copy_probe().source(), paper::h100).stack_bytes == 0);
}

TEST_CASE("f64 is on tensor cores only where those are quicker") {
  for (const int capability : {75, 80, 86, 89, 90, 120}) {
    const OnPaper device(Target{.ptx = capability, .early_mma = capability < 80});
    const std::string name = plan_for({matmul(matrix(f64), matrix(f64))}).sources.at(0).name;
    CHECK(contains(name, "_mma_") == (capability == 80 || capability == 90));
  }
}

TEST_CASE("dear consumers get the tile with the most warps for them") {
  const OnPaper device(paper::h100);
  const auto layer = [] { return matmul(given({4096, 1024}, bf16), given({1024, 4096}, bf16)); };
  CHECK(contains(plan_for({layer()}).sources.at(0).name, "bulk_256x128"));
  CHECK(contains(plan_for({nn::gelu(layer())}).sources.at(0).name, "bulk_128x128"));
}

TEST_CASE("chains assemble with no serialised wgmma, and spill at most a few addresses", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  for (const Target& target : {paper::h100, ampere}) {
    const OnPaper device(target);
    const auto head = [] { return given({64, 2048, 64}, bf16); };
    const ChainProgram program = target.wgmma ? with_gradients(causal_attention) : causal_attention;
    std::vector<KernelSource> chains = plan_for(program({head(), head(), head()})).sources;
    std::erase_if(chains, [](const KernelSource& source) { return source.kind != "chain"; });
    CHECK(chains.size() == (target.wgmma ? 4 : 1));
    for (const KernelSource& source : chains) {
      const Assembly assembly = assembler.assemble(source, target);
      INFO(assembly.log);
      CHECK((assembly.stack_bytes <= 192 && !assembly.serialised));
    }
  }
}

TEST_CASE("a joined kernel assembles, with a wgmma among its phases", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  const OnPaper device(paper::h100);
  const ForcedProducts forced("wgmma_64x64x32");
  Array x = given({64, 256}, bf16);
  for (int layer = 0; layer < 3; ++layer) x = softmax(matmul(x, given({256, 256}, bf16)));
  const detail::Plan plan = plan_for({x});
  const KernelSource source = detail::join_launches(plan, plan.sources, {}, paper::h100).source;
  REQUIRE(source.needs_sm_90a);
  const Assembly assembly = assembler.assemble(source, paper::h100);
  INFO(assembly.log);
  CHECK((assembly.stack_bytes == 0 && !assembly.serialised));
}

TEST_CASE("a wgmma that is serialised is caught", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  // A sum is used too early: after each instruction, or after the last.
  for (const auto& [statement, message] :
       {std::pair{"WGMMA(sums[c], c, t);", "instructions are serialized"},
        {R"(asm volatile("cp.async.commit_group;" ::: "memory");)", "wait is injected"}}) {
    KernelSource hasty = generate({"wgmma_64x64x32", "f16", "plain"});
    hasty.text = detail::replaced(hasty.text, statement, fmt::format("{{ {} sums[0][0] *= 2; }}", statement));
    const Assembly assembly = assembler.assemble(hasty, paper::h100);
    CHECK(assembly.serialised);
    CHECK(contains(assembly.log, message));
  }
}

TEST_CASE("the kernels that stand for the rest assemble with no spill and no serialised wgmma", "[ptxas]") {
  if (!assembler.installed()) return skip(no_assembler);
  for (const Case& which : all_cases(paper::h100)) {
    if (is_representative(which)) check_assembly(which);
  }
  check_assembly({"mma_64x64x32", "tf32x3", "layer"});
  check_assembly({"mma_64x64x32", "f64", "layer"});
  check_assembly({"mma_32x32x32", "f64", "plain", ampere});
  check_assembly({"mma_64x128x16", "f16", "layer", ampere});
}

TEST_CASE("those of a T4 and a V100 assemble with no spill, and so do their probes", "[ptxas]") {
  if (!assembler.installed() || !for_v100.installed()) return skip("it needs clang-16, libclc, and ptxas 12 and 13");
  for (const Target& target : {paper::t4, paper::v100}) {
    check_assembly({"mma_64x128x16", "f16", "weight gradient", target});
    check_assembly({"mma_64x64x32", "f16", "both transposed", target});
    CHECK(assembler_for(target).assemble(detail::ProductProbe(target).source(1), target).stack_bytes == 0);
  }
}

// One section for each kernel: -c "mma_64x64x32 f16 plain sm_90".
TEST_CASE("every kernel assembles with no new spill and no serialised wgmma", "[ptxas][large]") {
  if (!assembler.installed()) return skip(no_assembler);
  for (const Target& target : {paper::h100, ampere, paper::t4, paper::v100}) {
    if (!assembler_for(target).installed()) continue;
    for (const Case& which : all_cases(target)) {
      DYNAMIC_SECTION(which.name()) { check_assembly(which); }
    }
  }
}
