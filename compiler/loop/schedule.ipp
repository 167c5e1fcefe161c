#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "../base/cost.hpp"
#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../base/sort_stably.hpp"
#include "../fuse/form_groups.hpp"
#include "../fuse/form_sections.hpp"
#include "../fuse/hoist.hpp"
#include "batch.hpp"
#include "pack.hpp"
#include "recast.hpp"
#include "rows.hpp"
#include "schedule.hpp"

namespace kiln::detail {

namespace scheduling {

using Code = Instruction::Code;

/// Empty if the work may go on.
using Refusal = std::string;

inline constexpr const char* too_many_arguments = "it takes more arguments than a kernel can have";

// Within a step, work costs less than the barrier that sharing it would take.
inline constexpr int recomputed_cost = 64;

// These keep compiles short.
inline constexpr int64_t max_values = 4096;
inline constexpr size_t max_phases = 512, max_stages = 48;

// A row of no more elements than this lives in one GPU work-item's registers.
inline constexpr int64_t small_row = 16;

// All that a GPU work-item keeps of such a row: about as much as its registers hold.
inline constexpr int64_t gpu_row_bytes = 1024;

// A CPU work-item's row lives on a thread's stack.
inline constexpr int64_t cpu_row_bytes = 128 << 10;
inline constexpr int64_t cpu_product_rows = 6;

// The terms of a product that a compute unit adds in a cycle, where a fold stands for it. Estimates.
inline constexpr int64_t gpu_folded_terms = 8, cpu_folded_terms = 1;

// The cycles of an element that is read or written across memory, beyond so many in a step as stay in the cache. A
// CPU's were measured on PoCL, at 2 to 6 ns; a GPU's are an estimate.
inline constexpr int64_t gpu_turned_cycles = 1, cpu_turned_cycles = 8, cached_turns = 16 << 10;

/// What no recasting mends.
inline Refusal screen(const Loop& loop, const std::vector<bool>& live) {
  if (loop.length == 1) return "it has one step";
  const int64_t values = std::ranges::count(live, true);
  if (values == 0 || values > max_values) return "its body is too long for one kernel";
  for (int id = 0; id < loop.body.size(); ++id) {
    const Value& value = loop.body[id];
    if (!live[id]) continue;
    if (value.has_results() ||
        (value.kind == Kind::product && value.contraction().spec.form != ProductSpec::Form::matmul))
      return "its body holds an operation with kernels of its own";
    if (value.size == 0 || value.size > max_narrow_size) return "an array in its body is empty, or too large";
  }
  return {};
}

class Scheduler {
 public:
  Scheduler(const Recast& form, const Target& target) : form_(form), loop_(form.scan.loop()), target_(target) {}

  Scheduling run(const Graph& outer, const std::vector<int>& used) && {
    Refusal refusal = inspect(live_values(loop_, used));
    if (refusal.empty()) refusal = form_phases(outer, used);
    if (refusal.empty()) refusal = choose_rows();
    if (refusal.empty()) refusal = fill_chip();
    if (refusal.empty()) refusal = weigh();
    if (refusal.empty()) refusal = fit_arguments(outer);
    if (!refusal.empty()) return {nullptr, refusal};
    summarise();
    return {std::make_shared<const Schedule>(std::move(plan_)), {}, std::move(inputs_)};
  }

 private:
  const Graph& graph() const { return plan_.body.graph; }

  Refusal inspect(const std::vector<bool>& live) {
    if (Refusal refusal = screen(loop_, live); !refusal.empty()) return refusal;
    for (int id = 0; id < loop_.body.size(); ++id) {
      const Value& value = loop_.body[id];
      if (!live[id]) continue;
      if (value.kind == Kind::reduce && value.space().inner > 1) return "its body reduces along a leading axis";
      if (value.kind != Kind::product) continue;
      const Contraction& what = value.contraction();
      if (weights_of(loop_, value) != 1) return "a product in its body is not of rows by a matrix from outside";
      if (batch_ != 0 && batch_ != what.a[0]) return "the products in its body differ in their rows";
      batch_ = what.a[0];
      matrices_.push_back({what.b[0], what.b[1], value.dtype});
    }
    return {};
  }

  /// A CPU's products have one part.
  std::vector<LoopTile> tiles(int64_t local_bytes) const {
    return tile_weights(matrices_, plan_.team, local_bytes, target_);
  }

  Refusal form_phases(const Graph& outer, const std::vector<int>& used) {
    if (target_.gpu && batch_ > 0) plan_.team = team_for(matrices_, target_);
    ClosedBody closed = close_body(outer, form_, used, tiles(0));
    plan_.body = std::move(closed.body);
    inputs_ = std::move(closed.inputs);
    if (std::ranges::any_of(graph().values, [](const Value& value) { return value.size > max_narrow_size; }))
      return "a step reaches too far into an array";
    Target unlimited = target_;  // only the loop as a whole has arguments
    unlimited.argument_bytes = 1 << 20;
    Groups groups = form_groups(graph(), unlimited, {.nearly_free = recomputed_cost});
    hoist(graph(), groups);
    plan_.phases = form_sections(graph(), groups);
    std::erase_if(plan_.phases, [](const Section& phase) { return phase.code.empty(); });
    add_base_copies();
    if (plan_.phases.size() > max_phases || stages() > max_stages) return "its body is too long for one kernel";

    std::set<int> stored;
    for (const Section& phase : plan_.phases) {
      for (const Instruction& instruction : phase.code) {
        if (instruction.code == Code::store) stored.insert(instruction.access.value);
      }
    }
    for (const int output : graph().outputs) stored.erase(output);
    plan_.temporaries.assign(stored.begin(), stored.end());
    return {};
  }

  size_t stages() const {
    std::set<int> stages;
    for (const Section& phase : plan_.phases) stages.insert(phase.stage);
    return stages.size();
  }

  /// Where they are too many, the kernel is written for its strides and offsets, and for which scalars are equal.
  Refusal fit_arguments(const Graph& outer) {
    const auto fit = [&] { return std::cmp_less_equal(8 * arguments(outer), target_.argument_bytes); };
    if (fit()) return {};
    plan_.terse = true;
    std::map<std::pair<uint64_t, DType>, int> firsts;
    const auto share = [&](int& value) {
      if (graph()[value].kind != Kind::scalar) return;
      value = firsts.try_emplace({graph()[value].twin, graph()[value].dtype}, value).first->second;
    };
    for (Section& phase : plan_.phases) {
      for (Instruction& instruction : phase.code) {
        if (instruction.code == Code::scalar) share(instruction.access.value);
      }
    }
    for (LoopBody::Carry& carry : plan_.body.carries) share(carry.first);
    return fit() ? "" : too_many_arguments;
  }

  size_t arguments(const Graph& outer) const {
    const LoopBody& body = plan_.body;
    std::set<int> scalars;
    for (const Section& phase : plan_.phases) {
      for (const Instruction& instruction : phase.code) {
        if (instruction.code == Code::scalar) scalars.insert(instruction.access.value);
      }
    }
    for (const LoopBody::Carry& carry : body.carries) {
      if (graph()[carry.first].kind == Kind::scalar) scalars.insert(carry.first);
    }
    constexpr size_t own = 4;  // the length, the rows, and two for reports of bad indices
    size_t count = own + scalars.size() + graph().outputs.size();
    if (!plan_.terse) count += graph().outputs.size() - body.carries.size();
    std::set<int> shared;
    for (size_t k = 0; k < body.sources.size(); ++k) {
      const bool floating = outer[inputs_[k]].floating();
      if (plan_.terse) {
        count += floating ? 2 : shared.insert(inputs_[k]).second ? 1 : 0;
      } else {
        count += 1 + (floating || body.sources[k].start != 0 ? 1 : 0) + (body.sources[k].stride != 0 ? 1 : 0);
      }
    }
    return count;
  }

  /// Pieces over a base are written into a copy of it, which is made in a stage of its own.
  void add_base_copies() {
    std::map<int, int> stages;  // by place
    for (Section& phase : plan_.phases) {
      phase.stage *= 2;
      for (const Instruction& instruction : phase.code) {
        if (instruction.code != Code::store) continue;
        const Value& value = graph()[instruction.access.value];
        if (value.has_base()) stages.emplace(instruction.access.value, phase.stage + 1);
      }
    }
    for (const auto& [place, stage] : stages) {
      const Reading base{graph()[place].inputs[0], Layout::identity(graph()[place].size)};  // stored, even if a view
      plan_.phases.push_back(copy_section(graph(), base, place));
      plan_.phases.back().stage = stage;
    }
    sort_stably(plan_.phases, std::greater{}, &Section::stage);
  }

  std::vector<int> on_chip() const {
    std::vector<int> values = plan_.temporaries;
    for (const LoopBody::Carry& carry : plan_.body.carries) values.insert(values.end(), {carry.now, carry.next});
    return values;
  }

  int64_t row_bytes(int value) const { return ceil_div(graph()[value].bytes() / plan_.rows, 32) * 32; }

  /// Of a work-item that has one of so many rows to itself.
  bool fits_alone(int64_t rows) const {
    int64_t bytes = 0;
    for (const int value : on_chip()) bytes += graph()[value].bytes() / rows;
    return bytes <= (target_.gpu ? gpu_row_bytes : cpu_row_bytes);
  }

  int64_t widest_row(int64_t rows) const {
    return std::ranges::max(plan_.phases, {}, [](const Section& phase) { return phase.space.elements(); })
               .space.elements() /
           rows;
  }

  Refusal choose_rows() {
    std::vector<int64_t> counts = row_counts(graph(), plan_.phases, on_chip());
    if (batch_ > 0) {
      // A CPU work-item takes several rows of a product, so that it loads each weight once for all of them.
      const int64_t most = target_.gpu ? 1 : std::clamp<int64_t>(batch_ / target_.compute_units, 1, cpu_product_rows);
      const auto fewest =
          std::ranges::find_if(counts, [&](int64_t rows) { return batch_ % rows == 0 && batch_ / rows <= most; });
      if (fewest == counts.end()) return "the rows of its batch depend on each other";
      plan_.rows = *fewest;
    } else if (target_.gpu) {
      plan_.rows = counts.back();
      const auto widest = static_cast<uint64_t>(widest_row(plan_.rows));
      const auto largest = std::bit_floor(static_cast<uint64_t>(std::min(target_.max_group_size, 512)));
      if (widest > small_row || !fits_alone(plan_.rows))
        plan_.team = static_cast<int>(std::min(std::bit_ceil(std::max<uint64_t>(widest, hardware::warp)), largest));
    } else {
      // A few whole vectors keep a core busy, and stay in its registers.
      const auto misfit = [&](int64_t rows) {
        const int64_t widest = widest_row(rows);
        return std::pair(widest > widest_cpu_row || !fits_alone(rows),
                         widest % 16 == 0 ? std::abs(widest - 64) : widest_cpu_row + std::abs(widest - 256));
      };
      plan_.rows = std::ranges::min(counts, {}, misfit);
    }
    return {};
  }

  /// Local memory goes to what the phases store, then to the sequences, then to weights.
  Refusal fill_chip() {
    const bool shared = plan_.team > 1;
    int64_t room = target_.local_bytes - 8 * plan_.team - 256;
    for (const int value : on_chip()) room -= row_bytes(value);
    if (shared ? room < 0 : !fits_alone(plan_.rows))
      return "a row that is independent of the others does not fit on chip";
    for (const LoopBody::Source& source : plan_.body.sources) {
      const int value = source.inside;
      const bool few = graph()[value].size <= 4 * plan_.rows * plan_.team && 2 * row_bytes(value) <= room;
      if (!shared || source.stride == 0 || !few || !stays_in_row(graph(), plan_.phases, value, plan_.rows)) continue;
      plan_.prefetched.push_back(value);
      room -= 2 * row_bytes(value);
    }
    // Equal products have become one.
    std::vector<int> products;
    matrices_.clear();
    for (const Section& phase : plan_.phases) {
      if (phase.hero < 0) continue;
      const Value& product = graph()[phase.hero];
      products.push_back(phase.hero);
      matrices_.push_back({product.contraction().b[0], product.contraction().b[1], graph()[product.inputs[0]].dtype});
    }
    tiles_ = tiles(shared ? room : 0);
    for (size_t k = 0; k < products.size(); ++k) plan_.tiles.emplace(products[k], tiles_[k]);
    return {};
  }

  /// Compares a step here with its launches, which spread each phase over the whole device.
  Refusal weigh() const {
    const int64_t lanes = hardware::lanes(target_.gpu), units = target_.compute_units;
    int64_t operations = 0, weights = 0;
    for (const Section& phase : plan_.phases) operations += phase.space.elements() * std::ssize(phase.code);
    for (const Weights& matrix : matrices_) weights += matrix.depth * matrix.columns;
    const Summary launched{.launches = static_cast<int64_t>(stages()), .operations = operations + batch_ * weights};

    int64_t row = operations / plan_.rows / lanes;
    row += form_.folded / plan_.rows / (target_.gpu ? gpu_folded_terms : cpu_folded_terms);
    row += std::max<int64_t>(form_.turned - cached_turns, 0) / plan_.rows *
           (target_.gpu ? gpu_turned_cycles : cpu_turned_cycles);
    if (target_.gpu) {
      row += product_cycles(tiles_, plan_.team);
    } else {
      const int64_t weights_a_cycle = weights <= hardware::own_cache_words ? hardware::own_cache_words_a_cycle
                                                                           : hardware::shared_cache_words_a_cycle;
      row += std::max(batch_ / plan_.rows * weights / lanes, weights / weights_a_cycle);
    }
    const Summary here{.operations = ceil_div(plan_.rows, units) * row * lanes, .groups = 1};
    if (cost(here, target_) <= cost(launched, target_)) return {};
    return batch_ > 0 || form_.folded > 0 ? "its products are large enough to fill the device by themselves"
                                          : "it has too few independent rows to fill the device";
  }

  void summarise() {
    const std::string worker = plan_.team > 1 ? formatted("work-group of {}", plan_.team) : "work-item";
    plan_.summary = formatted("a scan of {} steps, all run by one {} for each independent row, of which it has {}",
                              hint(loop_.length), worker, plan_.rows);
    if (plan_.team == 1) return;
    for (const LoopTile& tile : tiles_) {
      plan_.summary +=
          formatted("; of {} x {} weights, {}% stay in registers and {}% in local memory", tile.weights.depth,
                    tile.weights.columns, 100 * tile.in_registers / tile.terms, 100 * tile.in_local / tile.terms);
    }
  }

  const Recast& form_;
  const Loop& loop_;
  const Target& target_;
  int64_t batch_ = 0;  // the rows of the products, if there are any
  std::vector<Weights> matrices_;
  std::vector<LoopTile> tiles_;
  Schedule plan_;
  std::vector<int> inputs_;
};

}  // namespace scheduling

KILN_INLINE Scheduling schedule_loop(Builder& outer, const Value& scan, const std::vector<int>& used,
                                     const Target& target) {
  const Loop& loop = scan.loop();
  const std::vector<bool> live = live_values(loop, used);
  if (std::string refusal = scheduling::screen(loop, live); !refusal.empty()) return {nullptr, std::move(refusal)};
  const auto attempt = [&](const Recast& form) {
    Scheduling verdict = scheduling::Scheduler(form, target).run(outer.graph, used);
    if (verdict.refusal != scheduling::too_many_arguments) return verdict;
    const Recast packed = pack_loop(outer, form, live_values(form.scan.loop(), used));
    return scheduling::Scheduler(packed, target).run(outer.graph, used);
  };
  const auto has = [&](Kind kind) { return std::ranges::count(loop.body.values, kind, &Value::kind) > 0; };

  Scheduling verdict = attempt({scan});
  if (!verdict.schedule && (has(Kind::product) || has(Kind::reduce)))
    verdict = attempt(recast(outer, scan, live, true));
  if (verdict.schedule || !has(Kind::product)) return verdict;
  const Scheduling folded = attempt(recast(outer, scan, live, false));
  return folded.schedule ? folded : verdict;
}

}  // namespace kiln::detail
