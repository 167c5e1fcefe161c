#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "../base/format.hpp"
#include "../fuse/operand.hpp"
#include "block.hpp"
#include "body.hpp"

namespace kiln::detail {

namespace block_cutting {

/// Nothing fuses across the end of a block, which so may cost a launch. It has at least so many steps and values.
struct Least {
  int64_t steps, values;
};

// Steps that each wait for a kernel of the step before lose little by that. Others share their kernels, or time tiles.
// Those of a plain loop have cost the host their nodes already, so there a block saves less, and may cost less.
inline constexpr Least if_serial{10, 256}, if_fused{48, 2048};
inline constexpr int plain_values = 4;  // times as many

// With fewer, a block and the steps left over take about as long to plan as the whole loop.
inline constexpr int64_t least_turns = 4;

// More behind one array are computed once, before the loop.
inline constexpr int most_moved_values = 64;

/// Whether a carry reaches the next step through a value that ends a kernel.
inline bool is_serial(const Loop& loop) {
  enum Path : uint8_t { none, fused, serial };
  std::vector<Path> paths(loop.body.values.size(), none);
  std::fill_n(paths.begin(), loop.carries, fused);
  for (int id = loop.carries; id < loop.body.size(); ++id) {
    const Value& value = loop.body[id];
    for (const int input : value.inputs) paths[id] = std::max(paths[id], paths[input]);
    if (paths[id] == fused && !value.is_light()) paths[id] = serial;
  }
  const auto next = loop.body.outputs.begin();
  return std::any_of(next, next + loop.carries, [&](int id) { return paths[id] == serial; });
}

/// Whether a routine reports to the check that this parameter stands for. That is a constant of its launches.
inline bool is_check_of_routine(const Graph& body, int parameter) {
  for (const Value& value : body.values) {
    for (size_t k = 0; value.has_results() && k < value.inputs.size(); ++k) {
      if (through_views(body, value.inputs[k], Layout()).value != parameter) continue;
      if (value.kind == Kind::scan ? is_check_of_routine(value.loop().body, static_cast<int>(k))
                                   : k >= value.call().inputs.size())
        return true;
    }
  }
  return false;
}

/// Makes a block's graph: a short scan over what it imports from the outer graph.
class Cutter {
 public:
  Cutter(Builder& outer, const Value& scan, int64_t steps) : outer_(outer), scan_(scan), loop_(scan.loop()) {
    block_->name = formatted("repeat {}", outer.graph.size());
    block_->steps = steps;
    block_->turns = int64_t{loop_.length} / steps;
  }

  std::vector<int> run(const std::vector<int>& used) && {
    const std::vector<bool> live = live_values(loop_, used);
    const std::vector<Operation> whole = scan_.results();
    std::vector<int> kept;  // results
    for (int k = 0; k < std::ssize(whole); ++k) {
      if (k < loop_.carries ? !live[k] : std::ranges::count(used, k) == 0) continue;
      kept.push_back(k);
      call_.results.push_back({{whole[k].size}, whole[k].dtype});
      k < loop_.carries ? ++block_->carries : add_cursor(-1, 0, loop_.body[loop_.body.outputs[k]].size);
    }

    const Value few = short_scan(live);
    const std::vector<Operation> shares = few.results();
    const int inner = built_.add(few);
    for (const int k : kept) {
      built_.graph.outputs.push_back(built_.add({shares[k], {inner}}));
      if (k < loop_.carries) continue;
      block_->cursors[built_.graph.buffers.size() - inputs_.size()].buffer =
          static_cast<int>(built_.graph.buffers.size());
      built_.graph.buffers.emplace_back();
    }
    block_->graph = std::move(built_.graph);

    call_.routine = block_;
    Value routine{{.kind = Kind::routine, .detail = std::make_shared<const RoutineCall>(call_)}, inputs_};
    routine.made = scan_.made;
    const int id = outer_.add_distinct(routine);
    std::vector<int> results(whole.size(), -1);
    for (const Operation& result : routine.results()) results[kept[result.number]] = outer_.add({result, {id}});
    return results;
  }

 private:
  Value short_scan(const std::vector<bool>& live) {
    Loop loop = loop_;
    loop.length = block_->steps;
    loop.launched = true;
    Value scan{{.kind = Kind::scan, .detail = std::make_shared<const Loop>(std::move(loop))}};
    for (int k = 0; k < std::ssize(scan_.inputs); ++k) {
      const Value& parameter = loop_.body[k];
      const bool sequence = k >= loop_.carries && k < loop_.carries + loop_.sequences;
      const Size size = parameter.size * (sequence ? block_->steps : 1);
      if (!live[k]) {  // anything will do
        scan.inputs.push_back(built_.add({{.kind = Kind::iota, .dtype = parameter.dtype, .size = size}}));
      } else if (k < loop_.carries) {
        scan.inputs.push_back(import_whole(scan_.inputs[k]));
        built_.graph.buffers.back().donated_bytes = parameter.bytes();
      } else {
        scan.inputs.push_back(sequence ? import_steps(scan_.inputs[k], parameter.size) : import(scan_.inputs[k]));
      }
    }
    return scan;
  }

  /// `stride` is that of a step.
  int add_cursor(int buffer, Size start, Size stride) {
    const Size turn = stride * block_->steps;
    block_->cursors.push_back(loop_.reverse ? StepBlock::Cursor{buffer, start + (block_->turns - 1) * turn, -turn}
                                            : StepBlock::Cursor{buffer, start, turn});
    return static_cast<int>(block_->cursors.size()) - 1;
  }

  /// Makes an input of an outer value, and gives `size` of its elements from `start` on.
  int add_window(int outside, Size size, Size start, Size stride, bool whole) {
    const Value& value = outer_.graph[outside];
    const int buffer = static_cast<int>(inputs_.size());
    inputs_.push_back(outside);
    call_.inputs.push_back({{value.size}, value.dtype});
    built_.graph.buffers.emplace_back();
    const Window window{buffer, whole, alignment_of(value, gcd_of(start, stride * block_->steps))};
    const auto number = static_cast<uint64_t>(whole ? 0 : add_cursor(buffer, start, stride));
    return built_.add({{.kind = Kind::buffer, .dtype = value.dtype, .size = size, .number = number, .detail = window}});
  }

  int import_whole(int outside) {
    const Value& value = outer_.graph[outside];
    return add_window(outside, value.size, 0, 0, !value.floating());
  }

  /// What lies behind an outer value's views. A small slice of a map is worth computing alone.
  Reading reading_of(int outside) const {
    const Layout all = Layout::identity(outer_.graph[outside].size);
    const Reading reading = through_views(outer_.graph, outside, all);
    const Value& base = outer_.graph[reading.value];
    return base.kind == Kind::map && 2 * all.size() < base.size ? Reading{outside, all} : reading;
  }

  /// Whether it follows from numbers and positions alone, at a cost that `budget` covers.
  bool is_made_of_numbers(int outside, int& budget) const {
    const Value& value = outer_.graph[outside];
    if (value.kind == Kind::scalar || value.kind == Kind::iota) return true;
    if (value.kind != Kind::map && value.kind != Kind::view) return false;
    if (--budget < 0 || value.op == Op::philox) return false;
    return std::ranges::all_of(value.inputs, [&](int input) { return is_made_of_numbers(input, budget); });
  }

  /// What the steps would not load moves in: views, widening casts, masks, and the positions of a roll.
  int import(int outside) {
    const Reading all = through_views(outer_.graph, outside, Layout::identity(outer_.graph[outside].size));
    Value value = outer_.graph[all.value];
    const bool widens = value.kind == Kind::map && value.op == Op::cast &&
                        size_of(outer_.graph[value.inputs[0]].dtype) < size_of(value.dtype);
    if (int budget = most_moved_values; !widens && !is_made_of_numbers(all.value, budget)) {
      const auto [base, layout] = reading_of(outside);
      return built_.view(import_whole(base), layout);
    }
    for (int& input : value.inputs) input = import(input);
    value.made = 0;
    return built_.view(built_.add(std::move(value)), all.layout);
  }

  /// One turn's steps of a sequence.
  int import_steps(int outside, Size size) {
    const auto [base, layout] = reading_of(outside);
    if (outer_.graph[base].kind == Kind::scalar)
      return built_.view(import(base), Layout::strided(size * block_->steps, 0));
    const std::optional<Cut> parts = cut(layout, size);
    const bool in_place = parts && parts->outer.axes().size() <= 1 && parts->inner.axes().size() < max_rank;
    const auto [times, step] = in_place ? *parts : cut(Layout::identity(layout.size()), size).value();
    const Size stride = times.innermost().stride;
    Layout turn = repeated(step, block_->steps, stride);
    const auto [low, high] = turn.bounds();
    turn.offset -= low;
    return built_.view(add_window(in_place ? base : outside, high - low + 1, times.offset + low, stride, false), turn);
  }

  Builder& outer_;
  const Value& scan_;
  const Loop& loop_;
  Builder built_;
  std::shared_ptr<StepBlock> block_ = std::make_shared<StepBlock>();
  RoutineCall call_;
  std::vector<int> inputs_;
};

}  // namespace block_cutting

KILN_INLINE int64_t steps_in_block(const Loop& loop) {
  const int64_t length = loop.length;
  if (length < shortest_repeated) return 0;
  const auto [steps, values] = block_cutting::is_serial(loop) ? block_cutting::if_serial : block_cutting::if_fused;
  const int64_t least =
      std::max(steps, values * (loop.launched ? block_cutting::plain_values : 1) / std::max(loop.body.size(), 1));
  if (length < block_cutting::least_turns * least) return 0;
  if (std::ranges::any_of(loop.body.values, [](const Value& value) { return !value.has_results() && value.size == 0; }))
    return 0;
  for (int k = loop.carries; k < loop.carries + loop.sequences; ++k) {
    if (block_cutting::is_check_of_routine(loop.body, k)) return 0;
  }
  int64_t best = least;
  for (int64_t other = least + 1; other < 2 * least; ++other) {
    if (length % other < length % best) best = other;
  }
  return best;
}

KILN_INLINE std::vector<int> add_blocks(Builder& outer, const Value& scan, const std::vector<int>& used,
                                        int64_t steps) {
  return block_cutting::Cutter(outer, scan, steps).run(used);
}

}  // namespace kiln::detail
