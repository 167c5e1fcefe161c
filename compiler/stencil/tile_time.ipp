#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../graph/each_size.hpp"
#include "../rewrite/copy.hpp"
#include "../rewrite/unroll_folds.hpp"
#include "series.hpp"
#include "stencil_kernel.hpp"
#include "tile_choice.hpp"
#include "tile_time.hpp"

namespace kiln::detail {

namespace stencil_passes {

// A kernel is written for its very grid. One with fewer cells, whose size keeps changing, is better served by a
// family's plan.
inline constexpr int64_t worth_a_kernel = 1 << 18;

/// Whether a kernel for the step's very numbers would soon be out of date, as where a roll's shift keeps changing.
inline bool is_fleeting(const Graph& step) {
  if (const Size cells = step[0].size; is_restless(cells)) return !roughly_reaches(cells, worth_a_kernel);
  bool restless = false;
  for (const Value& value : step.values) each_size(value, [&](Size size) { restless |= is_restless(size); });
  return restless;
}

/// With the numbers of the graph at hand, and no guard: steps that get no tile keep a plan for their family.
inline Graph hinted(Graph step) {
  for (Value& value : step.values) each_size(value, [](Size& size) { size = hint(size); });
  return step;
}

/// Makes the plan one for the step's very numbers.
inline void pin(const Graph& step) {
  for (const Value& value : step.values) each_size(value, [](Size size) { guard(size == hint(size)); });
}

/// Whether the cells that depend on each other might fit one compute unit.
inline bool stays_on_chip(const Stencil& stencil, const Target& target) {
  int64_t bytes = 0;
  for (int carry = 0; carry < stencil.carries(); ++carry) bytes += size_of(stencil.terms[carry].dtype);
  for (int axis = 0; axis < grid_axes; ++axis) bytes *= stencil.reach[axis] > 0 ? stencil.grid[axis] : 1;
  return bytes <= (target.gpu ? int64_t{4} * hardware::unit_registers + target.local_bytes
                              : int64_t{4} * hardware::own_cache_words);
}

/// What the passes of a series share.
struct Tiled {
  Stencil stencil;
  TimeTile tile;
  int first_scalar;  // among the inputs
  std::string key;
};

inline std::string key_of(const Stencil& stencil, const TimeTile& tile, int first_scalar) {
  Signature key;
  const auto add = [&](const Point& point) { key.add(point[0], point[1], point[2]); };
  for (const Stencil::Term& term : stencil.terms) {
    key.add(term.code, term.dtype, term.op, term.input, term.offset, term.box.step, term.operands.size());
    for (const int operand : term.operands) key.add(operand);
    add(term.box.low), add(term.box.high), add(term.by);
  }
  for (const int next : stencil.next) key.add(next);
  add(stencil.grid), add(tile.patch), add(tile.items);
  key.add(tile.steps, tile.march, tile.core, first_scalar);
  return formatted("{:016x}{:016x}", key.digest().low, key.digest().high);
}

class Pass final : public Routine {
 public:
  Pass(std::shared_ptr<const Tiled> tiled, int steps, bool in_full)
      : tiled_(std::move(tiled)), steps_(steps), in_full_(in_full) {}

  std::string key() const override {
    return formatted("{} steps of a stencil{}\n{}", steps_, in_full_ ? ", in full" : "", tiled_->key);
  }

  RoutinePlan plan(const std::vector<ArrayType>& /*inputs*/, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    RoutineLaunch launch = stencil_launch(tiled_->stencil, tiled_->tile, tiled_->first_scalar, steps_, target);
    for (const int number : {steps_, in_full_ ? 1 : 0})
      launch.arguments.push_back({RoutineArgument::Kind::number, number});
    return {{std::move(launch)}, {}};
  }

 private:
  std::shared_ptr<const Tiled> tiled_;
  int steps_;
  bool in_full_;
};

class Tiler {
 public:
  Tiler(const Graph& graph, const Target& target, Grids grids, AllSeries found)
      : graph_(graph),
        target_(target),
        grids_(grids),
        found_(std::move(found)),
        tiled_(found_.series.size()),
        needed_(graph.values.size()),
        stop_of_(graph.values.size()),
        unrolled_(graph.values.size()) {}

  std::optional<Graph> run() && {
    for (const int output : graph_.outputs) needed_[output] = true;
    int at = graph_.size();
    for (size_t k = 0; k < tiled_.size(); ++k) {
      while (at > found_.series[k].end()) need_inputs(found_.order[--at]);
      tiled_[k] = consider(found_.series[k]);
      if (tiled_[k]) at = found_.series[k].begin;
    }
    while (at > 0) need_inputs(found_.order[--at]);
    const bool changes =
        std::ranges::count(tiled_, nullptr) < std::ssize(tiled_) || std::ranges::count(unrolled_, true) > 0;
    if (!changes && notes_.empty()) return std::nullopt;
    Graph result = changes ? rebuilt() : graph_;
    result.notes.merge(notes_);
    return result;
  }

 private:
  void need_inputs(int id) {
    if (!needed_[id]) return;
    for (const int input : graph_[id].inputs) needed_[input] = true;
  }

  /// Goes back through the series. A carry that anything else needs stops a pass, unless a later stop still has it.
  /// Other values stay as they are. Returns, for each number of steps, whether a pass stops after so many.
  std::vector<bool> find_stops(const StepSeries& series) {
    std::vector<bool> stops(series.states.size());
    for (int at = series.end(); at-- > series.begin;) {
      const int id = found_.order[at];
      if (!needed_[id]) continue;
      for (int done = (at - series.begin) / series.period + 1;
           done <= series.steps() && std::ranges::count(series.states[done], id) > 0; ++done) {
        if (stop_of_[id] == 0 || stops[done]) stop_of_[id] = done;
      }
      if (stop_of_[id] > 0) stops[stop_of_[id]] = true;
      if (stop_of_[id] == 0) need_inputs(id);
    }
    return stops;
  }

  /// Whether there is a tile may depend on earlier graphs, and a fold's bits may not. So a stencil's folds take their
  /// terms in a tile's order in any case.
  void unroll_folds_of(const StepSeries& series) {
    for (int at = series.begin; at < series.end(); ++at)
      unrolled_[found_.order[at]] = graph_[found_.order[at]].kind == Kind::reduce;
  }

  std::shared_ptr<const Tiled> consider(const StepSeries& series) {
    std::vector<Stencil> stencils;
    for (const SplitStep& split : split_components(hinted(series.step))) {
      if (std::optional<Stencil> stencil = stencil_of(split)) stencils.push_back(*std::move(stencil));
    }
    if (stencils.empty()) return nullptr;
    unroll_folds_of(series);
    if (grids_ == Grids::off_chip && stays_on_chip(stencils[0], target_)) return nullptr;
    if (is_fleeting(series.step)) return nullptr;
    const std::vector<bool> stops = find_stops(series);
    const int between = series.steps() / std::max(static_cast<int>(std::ranges::count(stops, true)), 1);
    const auto arguments = 2 * series.carries() + std::ssize(series.arrays) + std::ssize(series.scalars) + 2;
    const bool may_fit = between > 1 && 8 * arguments <= target_.argument_bytes;
    const Stencil* stencil = nullptr;
    std::optional<TimeTile> tile;
    for (const Stencil& candidate : stencils) {
      const std::optional<TimeTile> own = may_fit ? choose_time_tile(candidate, between, target_) : std::nullopt;
      if (own && (!tile || own->cycles < tile->cycles)) stencil = &candidate, tile = own;
    }
    if (!tile) {
      notes_.insert(formatted("A stencil takes a pass over memory for each of {} steps: {}.", series.steps(),
                              between > 1 ? "no tile that fits the device would be quicker" : "its states are needed"));
      for (int at = series.begin; at < series.end(); ++at) stop_of_[found_.order[at]] = 0;
      rough_bytes(series.step[0].bytes());  // a much larger grid is considered anew
      return nullptr;
    }
    pin(series.step);
    notes_.insert(
        formatted("A stencil takes up to {} of {} steps in one pass over memory.", tile->steps, series.steps()));
    for (const std::vector<int>* inputs : {series.states.data(), &series.arrays, &series.scalars}) {
      for (const int input : *inputs) needed_[input] = true;
    }
    const int first_scalar = series.carries() + static_cast<int>(series.arrays.size());
    return std::make_shared<const Tiled>(Tiled{*stencil, *tile, first_scalar, key_of(*stencil, *tile, first_scalar)});
  }

  Graph rebuilt() const {
    Copy copy(graph_);
    size_t next = tiled_.size();
    for (int at = 0; at < graph_.size(); ++at) {
      if (next > 0 && found_.series[next - 1].begin == at && tiled_[--next])
        add_passes(copy, found_.series[next], tiled_[next]);
      const int id = found_.order[at];
      if (!needed_[id] || stop_of_[id] > 0) continue;
      if (unrolled_[id]) {
        copy.renamed[id] = fold_as_map(copy.built, copy.translated(id));
      } else {
        copy.keep(id);
      }
    }
    return copy.finish();
  }

  /// From stop to stop, in passes of about equal length.
  void add_passes(Copy& copy, const StepSeries& series, const std::shared_ptr<const Tiled>& tiled) const {
    std::vector<int> inputs;
    RoutineCall call;
    for (const std::vector<int>* values : {series.states.data(), &series.arrays, &series.scalars}) {
      for (const int id : *values) {
        // Through a view, a window that starts anywhere gets a buffer of its own.
        const bool floating = graph_[id].floating();
        inputs.push_back(floating ? copy.built.view(copy.renamed[id], Layout::identity(graph_[id].size))
                                  : copy.renamed[id]);
        if (values != &series.scalars) call.inputs.push_back({{graph_[id].size}, graph_[id].dtype});
      }
    }
    call.results.assign(call.inputs.begin(), call.inputs.begin() + series.carries());
    call.scalars = static_cast<int>(series.scalars.size());
    for (int done = 0, stop = 1; stop <= series.steps(); ++stop) {
      const std::vector<int>& state = series.states[stop];
      const Stencil& stencil = tiled->stencil;
      bool stops = false, in_full = false;
      for (int carry = 0; carry < stencil.carries(); ++carry) {
        if (stop_of_[state[stencil.terms[carry].input]] == stop) stops = true, in_full |= stencil.keeps_a_rim[carry];
      }
      if (!stops) continue;
      for (int passes = (stop - done + tiled->tile.steps - 1) / tiled->tile.steps; passes > 0; --passes) {
        const int steps = (stop - done) / passes;
        done += steps;
        call.routine = std::make_shared<const Pass>(tiled, steps, in_full && passes == 1);
        Value pass{{.kind = Kind::routine, .detail = std::make_shared<const RoutineCall>(call)}, inputs};
        pass.made = graph_[found_.order[series.begin + done * series.period - 1]].made;
        const std::vector<Operation> results = pass.results();
        const int id = copy.built.add_distinct(std::move(pass));
        for (int carry = 0; carry < series.carries(); ++carry)
          inputs[carry] = copy.built.add_distinct({results[carry], {id}});
      }
      for (int carry = 0; carry < series.carries(); ++carry) {
        if (stop_of_[state[carry]] == stop) copy.renamed[state[carry]] = inputs[carry];
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  Grids grids_;
  AllSeries found_;
  std::vector<std::shared_ptr<const Tiled>> tiled_;  // by series; null for one that stays as it is
  std::vector<bool> needed_;                         // by value
  std::vector<int> stop_of_;                         // by value: after how many steps a pass gives it; 0 if none does
  std::vector<bool> unrolled_;                       // by value: a fold within a stencil
  std::set<std::string> notes_;
};

}  // namespace stencil_passes

KILN_INLINE std::optional<Graph> tile_time(const Graph& graph, const Target& target, Grids grids) {
  AllSeries found = find_series(graph);
  if (found.series.empty()) return std::nullopt;
  return stencil_passes::Tiler(graph, target, grids, std::move(found)).run();
}

}  // namespace kiln::detail
