#pragma once

#include <algorithm>
#include <array>

#include "../base/convert.hpp"
#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "tiles.hpp"

namespace kiln::detail {

namespace chain_tiling {

using Unit = ChainTile::Unit;

// On an H200, several small work-groups that take turns are as quick as one whose warps have roles, and need no
// barriers of their own: while one takes exponentials, another multiplies.
inline constexpr auto tensor_tiles = std::to_array<ChainTile>({
    {Unit::mma, 64, 64, 4, 2, 1, 4},
    {Unit::mma, 64, 64, 4, 2, 1, 3},
    {Unit::mma, 128, 64, 4, 2, 1, 2},
    {Unit::mma, 64, 64, 4, 2, 1, 2},
    {Unit::mma, 128, 64, 4, 2, 1, 1},
    {Unit::mma, 64, 64, 4, 2, 1, 1},
    {Unit::mma, 64, 32, 4, 2, 1, 1},
});

inline constexpr auto portable_tiles = std::to_array<ChainTile>({
    {Unit::portable, 64, 64, 16, 1, 8, 2},
    {Unit::portable, 64, 32, 8, 1, 4, 2},
    {Unit::portable, 64, 32, 8, 1, 4},
    {Unit::portable, 32, 32, 8, 1, 4},
    {Unit::portable, 32, 16, 8, 1, 4},
    {Unit::portable, 16, 16, 16, 1, 4},
});

// Intel's compiler spills a tile of more than 32 rows if a work-item holds more registers. Seen with ocloc 22.43.
inline constexpr int intel_tall_registers = 40;

// A middle that is less than so many times its operands is not what fills the memory.
inline constexpr int most_operands = 12;

// A work-item's registers for addresses, counters and the values in hand.
inline constexpr int other_registers = 28;

inline int product_sinks(const Chain& chain) {
  return static_cast<int>(std::ranges::count_if(chain.sinks, [](const Chain::Sink& sink) { return sink.factor >= 0; }));
}

inline int64_t local_bytes(const Chain& chain, const ChainTile& tile, const std::vector<Held>& held) {
  const bool tensor = tile.on_tensor_cores();
  int64_t bytes = tensor ? 1024 : tile.team == 1 ? 0 : 8 * tile.width * tile.threads();  // to align; to fold
  for (const Chain::Operand& operand : chain.row_operands)
    bytes += tile.rows * (tensor ? line_bytes(operand.terms, tile) : 4 * padded_terms(operand.terms, tile));
  for (const Chain::Operand& operand : chain.column_operands)
    bytes += (tensor ? 2 : 1) * tile.columns * line_bytes(operand.terms, tile);
  if (tensor) return bytes + 16 * tile.columns * std::ranges::count(held, true, &Held::by_column);
  return bytes + (tile.team == 1 ? 0 : 4 * product_sinks(chain) * tile.columns * (tile.rows + tile.width));
}

inline int registers(const Chain& chain, const ChainTile& tile, const std::vector<Held>& held) {
  const int matrices = std::max(static_cast<int>(chain.sources.size()), product_sinks(chain));
  int in_a_row =
      matrices * tile.columns / tile.team + static_cast<int>(std::ranges::count(held, false, &Held::by_column));
  for (const Chain::Sink& sink : chain.sinks)
    in_a_row += sink.factor < 0 ? 1 : own_features(chain.column_operands[sink.factor].terms, tile);
  return in_a_row * tile.own_rows * tile.width;
}

inline bool fits(const Chain& chain, const ChainTile& tile, const std::vector<Held>& held, const Target& target) {
  if (tile.threads() > target.max_group_size || tile.resident * local_bytes(chain, tile, held) > target.local_bytes)
    return false;
  if (!target.gpu) return true;
  const int most = target.ptx > 0 ? register_limit(tile) - other_registers : 2 * hardware::sum_registers(target);
  return registers(chain, tile, held) <= most;
}

/// A compute unit's multiply-adds in a cycle, as the ordinary products' kernels reach them.
inline double product_rate(DType dtype, Precision precision, const Target& target) {
  const double plain = 0.75 * (target.gpu ? hardware::lanes(true) : target.vector_bytes / 2);  // a core has two pipes
  const bool tensor = dtype == f16 ? target.has_mma() : target.ptx >= 80;
  if (!tensor || (dtype == f32 && precision == Precision::f32)) return plain;
  return hardware::tensor_multiply_adds(target) / (is_half(dtype) ? 1.0 : precision == Precision::tf32 ? 2 : 6);
}

inline double chain_rate(const ChainTile& tile, const Target& target) {
  if (tile.on_tensor_cores()) return hardware::tensor_multiply_adds(target);
  const int unit =
      tile.own_rows * tile.width * std::min(tile.columns / tile.team, 4);  // each load serves more of a larger one
  return product_rate(f32, Precision::f32, target) * (target.gpu          ? unit / (unit + 12.0)
                                                      : tile.own_rows > 1 ? 0.92
                                                                          : 0.4);
}

/// Of elements that each keep a compute unit busy for so many cycles.
inline Size cost_of(Size elements, double cycles_each, const Target& target) {
  const auto each = static_cast<int64_t>(64 * cycles_each * hardware::lanes(target.gpu));
  return cost({.operations = work_of(elements, std::max<int64_t>(each, 1)) / 64}, target);
}

inline double code_cycles(const std::vector<Instruction>& code, const Target& target) {
  constexpr int rounding = 5;  // to 16 bits
  double additions = 0;
  for (const Instruction& step : code) {
    if (step.code == Instruction::Code::apply) additions += row_of(step.op).cost + (is_half(step.dtype) ? rounding : 0);
  }
  return additions / (target.gpu ? hardware::lanes(true) : target.vector_bytes / 4);
}

inline Size chain_cost(const Chain& chain, const Target& target) {
  const ChainTile& tile = chain.tile;
  int terms = 0;
  for (const Chain::Source& source : chain.sources)
    terms += padded_terms(chain.row_operands[source.row_operand].terms, tile);
  for (const Chain::Sink& sink : chain.sinks)
    terms += sink.factor < 0 ? 0 : tile.team * own_features(chain.column_operands[sink.factor].terms, tile);
  const bool shortened = tile.on_tensor_cores() && chain.liberty != Liberty::none;
  double cycles = terms / chain_rate(tile, target) + code_cycles(chain.code, target) / (shortened ? 2 : 1);
  const std::vector<Reach> reaches = reaches_of(chain.code, chain.extent);
  for (size_t id = 0; id < chain.code.size(); ++id) {  // a work-item's elements are scattered
    if (chain.code[id].code == Instruction::Code::load && reaches[id].everywhere()) cycles += target.gpu ? 0.25 : 1;
  }
  if (chain.turns) cycles += 2.0 * size_of(f32) / hardware::memory_bytes_a_cycle(target.gpu);
  if (chain.survey && chain.survey->dead >= 0) cycles *= 0.6;  // as if it were causal
  const Size jobs = chain.launches() * greater(chain.jobs(tile), target.compute_units);
  return cost_of(jobs * tile.rows * ceil_div(chain.extent.columns, tile.columns) * tile.columns, cycles, target);
}

}  // namespace chain_tiling

KILN_INLINE bool suits_tensor_cores(const Chain& chain, const Target& target) {
  const DType dtype = chain.row_operands[0].dtype;
  const auto alike = [&](const Chain::Operand& operand) { return operand.dtype == dtype; };
  return target.ptx >= 80 && is_half(dtype) && std::ranges::all_of(chain.row_operands, alike) &&
         std::ranges::all_of(chain.column_operands, alike);
}

KILN_INLINE int register_limit(const ChainTile& tile) {
  using namespace hardware;
  return std::min(unit_registers / (tile.resident * tile.threads()) / register_granule * register_granule,
                  item_registers);
}

KILN_INLINE std::optional<ChainTile> chain_tile(const Chain& chain, const Target& target) {
  using namespace chain_tiling;
  const std::vector<Held> held = held_by(chain);
  std::vector<ChainTile> tiles(portable_tiles.begin(), portable_tiles.end());
  if (!target.gpu) {
    const int width = std::clamp(target.vector_bytes / 4, 4, 16), own_rows = width < 16 ? 6 : 4;
    tiles = {{Unit::portable, own_rows * width, 32, 1, own_rows, width}, {Unit::portable, width, 8, 1, 1, width}};
  } else if (suits_tensor_cores(chain, target)) {
    tiles.assign(tensor_tiles.begin(), tensor_tiles.end());
    for (ChainTile& tile : tiles) tile.unit = target.wgmma ? Unit::wgmma : Unit::mma;
    std::erase_if(tiles,
                  [&](const ChainTile& tile) { return tile.rows > 64 && chain.jobs(tile) < target.compute_units; });
  } else if (target.sum_registers <= hardware::intel_sum_registers) {
    std::erase_if(tiles, [&](const ChainTile& tile) {
      return tile.rows > 32 && registers(chain, tile, held) > intel_tall_registers;
    });
  }
  const auto tile = std::ranges::find_if(tiles, [&](const ChainTile& each) { return fits(chain, each, held, target); });
  return tile == tiles.end() ? std::nullopt : std::optional(*tile);
}

KILN_INLINE bool worth_chaining(const Graph& graph, const Middle& middle, const std::vector<LoweredSweep>& sweeps,
                                const Target& target) {
  using namespace chain_tiling;
  const Size elements = middle.outlets[0].extent.elements();
  const Size launch = cost({.launches = 1}, target);

  // Stored, each product is written and read, and so is each term of a product.
  double cycles = 0;
  int bytes = 0, kernels = 1;
  const Value& first = graph[middle.values[0]];
  const Size operands = graph[first.inputs[0]].size + graph[first.inputs[1]].size;
  const auto add_product = [&](const Value& product, Size terms) {
    const DType dtype = graph[product.inputs[0]].dtype;
    cycles += static_cast<double>(int64_t{terms}) / product_rate(dtype, product.contraction().spec.precision, target);
    bytes += 2 * size_of(dtype), ++kernels;
  };
  for (const int id : middle.values) {
    if (graph[id].kind == Kind::product) add_product(graph[id], graph[id].contraction().a[-1]);
  }
  for (const Outlet& outlet : middle.outlets) {
    const Value& value = graph[outlet.value];
    if (outlet.factor >= 0) add_product(value, value.contraction().result[outlet.factor == 0 ? -2 : -1]);
    if (outlet.turns) bytes += size_of(first.dtype), ++kernels;
  }
  const Size share = elements * size_of(first.dtype) / target.compute_units;
  const Summary storing{
      .launches = kernels, .bytes = elements * bytes, .cached = share < hardware::cached_bytes(target.gpu)};
  double code = 0;
  for (const LoweredSweep& sweep : sweeps) code = std::max(code, code_cycles(sweep.chain.code, target));
  const Size stored = cost_of(elements, cycles + code, target) + cost(storing, target);

  Size chained = 0;
  for (const LoweredSweep& sweep : sweeps)
    chained += chain_cost(sweep.chain, target) + (sweep.chain.launches() + (sweep.chain.survey ? 1 : 0)) * launch;
  const bool burdensome = share >= hardware::burdensome_bytes && elements / most_operands >= operands;
  return chained / (burdensome ? 2 : 1) <= stored;
}

}  // namespace kiln::detail
