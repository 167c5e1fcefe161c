// The device runs scans of fixed lengths, so some steps come after the end. They must not go on from the last carry,
// which the body may not be able to take: it would index past an end, or divide 0 by 0 into a gradient. So the scans
// keep the last carry that *passed* the condition, each idle step does the last real one again, and one more step at
// the end gives the result.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/run.hpp"
#include "../elementwise/elementwise.hpp"
#include "../random/random.hpp"
#include "../reduce/reductions.hpp"
#include "batched.hpp"
#include "recorder.hpp"
#include "scan.hpp"
#include "while_loop.hpp"

namespace kiln {

namespace detail::iterating {

// A round is as long as all before it, within these bounds. A longer one spares waits, but wastes more steps at the
// end, and may have to be planned step by step.
inline constexpr int64_t shortest_round = 32, longest_round = 256;

/// What the loop's body gives for a carry.
inline Arrays outputs_for(const ClosedLoop& loop, const Arrays& carry) {
  Arrays arguments = loop.inputs;
  std::ranges::copy(carry, arguments.begin());
  return loop.body.outputs_for(arguments);
}

inline Array checked_condition(const Array& holds) {
  if (holds.dtype() != boolean)
    throw TypeError(formatted("while_loop: the condition must give a boolean, but gave {}.", holds.dtype()));
  if (holds.size() != 1) {
    throw ShapeError(formatted(
        "while_loop: the condition must give one boolean, but gave {}. Reduce it, as with any().", holds.shape()));
  }
  return reshaped(typed(holds), {});
}

/// Its carry is the user's and then the number of the next random draw, so that a step can be done again exactly. Its
/// outputs are the next carry, and then the condition.
inline ClosedLoop record_step(const std::function<Array(const Arrays&)>& condition,
                              const std::function<Arrays(const Arrays&)>& body, const Arrays& start) {
  Recorder loop(1, false);
  Arrays carry;
  for (const Array& part : start) carry.push_back(loop.carry(typed(part)));
  const Array first_draw = loop.carry(scalar(0, u64, {}));
  std::optional<DrawScope> drawing(first_draw);
  const Array holds = checked_condition(condition(carry));
  Arrays outputs = body(carry);
  const uint64_t draws = drawing->count();
  drawing.reset();
  check_carry("while_loop", carry, outputs);
  outputs.insert(outputs.end(), {first_draw + draws, holds});
  ClosedLoop step = loop.close(outputs);
  // There is no telling how many draws to set aside, so they start at a random one of the 2^64.
  if (draws > 0) step.inputs[carry.size()] = random_bits({});
  return step;
}

/// Its carry is that of `step` as it last passed the condition, and then whether every one has so far.
inline ClosedLoop record_turn(const ClosedLoop& step, const Arrays& start, const Array& starts) {
  Recorder loop(1, false);
  Arrays carry;
  for (const Array& part : start) carry.push_back(loop.carry(part));
  const Array running = loop.carry(starts);
  Arrays next = outputs_for(step, carry);
  next.pop_back();
  const Array goes_on = running && outputs_for(step, next).back();
  for (size_t k = 0; k < next.size(); ++k) next[k] = where(goes_on, next[k], carry[k]);
  next.push_back(goes_on);
  return loop.close(next);
}

/// Moves the carry of `turn` on, and gives it.
inline Arrays advance(ClosedLoop& turn, int64_t turns) {
  if (turns > 0) {
    turn.body.length = turns;
    std::copy_n(run_saving(turn).begin(), turn.body.carries, turn.inputs.begin());
  }
  return {turn.inputs.begin(), turn.inputs.begin() + turn.body.carries};
}

inline Arrays in_rounds(ClosedLoop& turn, int64_t most) {
  for (int64_t done = 0;;) {
    const int64_t turns = std::min(most - done, std::clamp(done, shortest_round, longest_round));
    Arrays carry = advance(turn, turns);
    done += turns;
    if (done == most) return carry;
    const Array running = any(carry.back());
    eval(carry, running);
    if (!running.item<bool>()) return carry;
  }
}

inline Arrays last_passed(ClosedLoop turn, std::optional<int64_t> most);

/// The host cannot read a flag of one slice. This node is never evaluated: vmap() makes of it a loop that runs while
/// any slice does.
inline Arrays left_to_vmap(ClosedLoop turn, std::optional<int64_t> most) {
  const auto body = std::make_shared<const Body>(std::move(turn.body));
  const auto derivative = [](const Backward&) -> Arrays {
    throw Error("while_loop: a gradient within vmap() needs max_steps.");
  };
  const auto batching = [body, most](const Batched& inputs) {
    return batched_loop(*body, inputs, [&](ClosedLoop all) { return last_passed(std::move(all), most); });
  };
  return loop_results(*body, turn.inputs, {derivative, batching});
}

/// The carry of `turn` once it has stopped, or after the `most` turns.
inline Arrays last_passed(ClosedLoop turn, std::optional<int64_t> most) {
  if (most && *most < longest_round) return advance(turn, *most);
  uint64_t within = 0;
  for (const Array& input : turn.inputs) within = std::max(within, node_of(input).body);
  if (within == 0) return in_rounds(turn, most.value_or(INT64_MAX));
  if (use_of(within) == OpenBody::Use::slices && !(most && turn.traced())) return left_to_vmap(std::move(turn), most);
  if (!most) throw Error("while_loop: the host cannot end a loop that is within another. Give it max_steps.");
  return advance(turn, *most);
}

}  // namespace detail::iterating

KILN_INLINE Arrays while_loop(const std::function<Array(const Arrays&)>& condition,
                              const std::function<Arrays(const Arrays&)>& body, const Arrays& carry,
                              WhileOptions options) {
  using namespace detail::iterating;
  std::optional<int64_t> most = options.max_steps;
  if (most.value_or(0) < 0) throw ShapeError(detail::formatted("while_loop: max_steps cannot be {}.", *most));
  const detail::ClosedLoop step = record_step(condition, body, carry);
  Arrays results(step.inputs.begin(), step.inputs.begin() + step.body.carries);
  if (most != 0) {
    if (most) --*most;  // the last step follows the turns
    const Array starts = outputs_for(step, results).back();
    Arrays passed = last_passed(record_turn(step, results, starts), most);
    passed.pop_back();
    const Arrays last = outputs_for(step, passed);
    for (size_t k = 0; k < carry.size(); ++k) results[k] = where(starts, last[k], results[k]);
  }
  results.pop_back();
  return results;
}

}  // namespace kiln
