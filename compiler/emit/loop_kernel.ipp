#pragma once

#include <algorithm>
#include <climits>

#include "../base/format.hpp"
#include "describe.hpp"
#include "lanes.hpp"
#include "loop_kernel.hpp"
#include "loop_phase.hpp"
#include "loop_rest.hpp"
#include "product_ends.hpp"
#include "team_fold.hpp"

namespace kiln::detail {

namespace looping {

/// Where a row has a work-group, its carries and prefetched sequences are pairs of arrays in local memory, which change
/// roles at each step. A work-item on its own has private arrays, and copies the next carries over the present ones.
class LoopWriter {
 public:
  LoopWriter(const Graph& outer, const Value& scan, const std::vector<int>& results, const Target& target)
      : outer_(outer),
        inputs_(scan.inputs),
        loop_(scan.loop()),
        schedule_(*loop_.schedule),
        body_(schedule_.body),
        graph_(body_.graph),
        results_(results),
        shared_(schedule_.team > 1),
        space_(shared_ ? "local" : "private"),
        out_(graph_, target, false) {
    out_.exact_sizes = true;
  }

  Launch write() && {
    locate_row();
    declare_arrays();
    for (const Section& phase : schedule_.phases) {
      if (phase.hero >= 0) hold_weights(out_, held_product(out_, schedule_, phase), out_.target);
    }
    write_start();
    // PoCL miscompiles some barriers in a loop that may run no step.
    out_.write("{} step = 0;", counter());
    const bool may_rest = moving_.empty() && resting::is_likely(schedule_, out_.target);
    if (may_rest) resting::open_stretch(out_, schedule_, counter(), length_);
    out_.open("do");
    write_step();
    out_.close(formatted(" while (++step < {});", may_rest ? "stop" : length_));
    if (may_rest) resting::close_stretch(out_, schedule_);
    describe(out_, schedule_.phases);
    write_end();
    return finish(std::move(out_.draft), out_.target);
  }

 private:
  Launch& launch() { return out_.draft.launch; }
  std::string counter() const { return loop_.length > INT_MAX ? "long" : "int"; }
  std::string number(std::string_view stem, Size value) {
    return schedule_.terse ? formatted("{}L", value) : out_.parameter("long", stem, {.value = value});
  }
  std::string type_of(int value) { return out_.stored_type(graph_[value].dtype); }
  int64_t row_size(int value) const { return graph_[value].size / schedule_.rows; }
  int64_t padded_size(int value) const {
    return ceil_div(row_size(value) * size_of(graph_[value].dtype), 32) * 32 / size_of(graph_[value].dtype);
  }
  void put_on_chip(int value, std::string name) { out_.set_storage(value, {std::move(name), space_, schedule_.rows}); }

  void barrier() {
    busy_ = 0;
    if (shared_) out_.barrier();
  }

  void copy(int from, int to) { copy(from, Access{to, Layout::identity(graph_[to].size)}); }

  void copy(int from, const Access& to) {
    const Reading source = through_views(graph_, from, Layout::identity(to.layout.size()));
    write_phase(out_, schedule_, copy_section(graph_, source, to), busy_);
  }

  void locate_row() {
    KernelSource& source = out_.draft.source;
    source.kind = "scan";
    source.group_size = shared_ ? schedule_.team : out_.target.gpu ? std::min(64, out_.target.max_group_size) : 1;
    launch().command.groups = shared_ ? schedule_.rows : ceil_div(schedule_.rows, source.group_size);
    launch().command.reason = schedule_.summary;
    out_.note("team", schedule_.team);
    length_ = out_.parameter(counter(), "length",
                             {.size = static_cast<uint8_t>(counter() == "int" ? 4 : 8), .value = loop_.length});
    if (shared_) return out_.write("const int row = group, me = (int)get_local_id(0);");
    out_.write("const int row = group * {} + (int)get_local_id(0);", source.group_size);
    out_.write("if (row >= {}) return;", out_.parameter("int", "rows", {.size = 4, .value = schedule_.rows}));
  }

  /// A pointer to where the source starts, and how to get from there to a time.
  void declare_source(const LoopBody::Source& source) {
    const int outside = inputs_[graph_[source.inside].window().buffer];
    const Value& value = outer_[outside];
    const std::string type = formatted("global const {}*", type_of(source.inside));
    std::string& buffer = buffers_[outside];
    const bool shares = schedule_.terse && !value.floating();
    if (buffer.empty() || !shares)
      buffer = out_.parameter(type + " restrict", "x", {.kind = PlanArgument::Kind::buffer, .index = outside});
    const std::string pointer = shares ? out_.fresh("source") : buffer;
    if (shares) {
      out_.write("{} const {} = {} + {};", type, pointer, buffer, number("offset", source.start));
    } else if (value.floating()) {
      const PlanArgument start{
          .kind = PlanArgument::Kind::offset, .index = static_cast<int>(value.number), .value = source.start};
      out_.write("{} += {};", pointer, out_.parameter("long", "offset", start));
    } else if (source.start != 0) {
      out_.write("{} += {};", pointer, number("offset", source.start));
    }
    if (source.stride != 0) moving_[source.inside] = {type, pointer, number("stride", source.stride)};
    out_.set_storage(source.inside, {pointer});
    launch().reads.push_back(outside);
    launch().command.bytes +=
        lesser(value.bytes(), graph_[source.inside].bytes() * (source.stride == 0 ? Size(1) : loop_.length));
  }

  void declare_result(size_t k) {
    const int value = graph_.outputs[k];
    const std::string type = formatted("global {}*", type_of(value));
    const std::string pointer =
        out_.parameter(type + " restrict", "y", {.kind = PlanArgument::Kind::buffer, .index = results_[k]});
    if (k < body_.carries.size()) {
      last_carries_.push_back(pointer);
    } else {
      moving_[value] = {type, pointer, number("stride", graph_[value].size)};
    }
    launch().writes.push_back(results_[k]);
    launch().command.bytes += outer_[results_[k]].bytes();
  }

  void declare_on_chip(int value, const std::string& name, int copies = 1) {
    const int64_t size = copies * padded_size(value);
    const int alignment = out_.target.gpu ? 32 : 64;
    if (shared_) {
      out_.local_array(type_of(value), name, {size}, alignment);
    } else {
      out_.write("private {} {}[{}] __attribute__((aligned({})));", type_of(value), name, size, alignment);
    }
    put_on_chip(value, name);
  }

  void declare_arrays() {
    for (const LoopBody::Source& source : body_.sources) declare_source(source);
    for (size_t k = 0; k < results_.size(); ++k) declare_result(k);
    for (const int value : schedule_.temporaries) declare_on_chip(value, out_.fresh("t"));
    for (const int value : schedule_.prefetched) declare_on_chip(value, formatted("pair{}", value), 2);
    for (size_t k = 0; k < body_.carries.size(); ++k) {
      const auto [first, now, next] = body_.carries[k];
      declare_on_chip(now, shared_ ? formatted("pair{}", now) : formatted("carry{}", k), shared_ ? 2 : 1);
      if (!shared_) declare_on_chip(next, formatted("next{}", k));
    }
    const auto folds = [](const Section& phase) { return phase.space.length > 1; };
    if (shared_ && std::ranges::any_of(schedule_.phases, folds)) declare_fold_scratch(out_, 8);
  }

  std::string time_of(std::string_view step) const {
    return loop_.reverse ? formatted("{} - 1 - {}", length_, step) : std::string(step);
  }

  /// Declares `name` as one array of the pair of `owner`.
  std::string half_of(int owner, std::string name, std::string_view which) {
    out_.write("local {}* const {} = pair{} + {} * {};", type_of(owner), name, owner, which, padded_size(owner));
    return name;
  }

  /// Starts loading the rows of the prefetched sequences at `time`. Nothing waits for them before finish_prefetch().
  void start_prefetch(std::string_view time) {
    for (const int value : schedule_.prefetched) {
      const Moving& source = moving_.at(value);
      const int64_t size = row_size(value);
      out_.write("const {} ahead{}[] = {{{}}};", type_of(value), value,
                 listed(ceil_div(size, schedule_.team), [&](int turn) {
                   return formatted("{}[{} * {} + row * {} + min(me + {}, {})]", source.pointer, time, source.stride,
                                    size, turn * schedule_.team, size - 1);
                 }));
    }
  }

  void finish_prefetch(std::string_view half) {
    for (const int value : schedule_.prefetched) {
      for (int64_t turn = 0, at = 0; at < row_size(value); ++turn, at += schedule_.team) {
        out_.write("if (me < {0}) pair{1}[{2} * {3} + me + {4}] = ahead{1}[{5}];", row_size(value) - at, value, half,
                   padded_size(value), at, turn);
      }
    }
  }

  void write_start() {
    for (const LoopBody::Carry& carry : body_.carries) copy(carry.first, carry.now);
    if (!schedule_.prefetched.empty()) {
      out_.open("");
      start_prefetch(out_.position("time", time_of("0")));
      finish_prefetch("0");
      out_.close();
    }
    barrier();
  }

  /// Points each array that differs from step to step at this one's.
  void enter_step() {
    if (!moving_.empty()) out_.write("const {} now = {};", counter(), time_of("step"));
    if (shared_) out_.write("const int even = (int)step & 1, odd = 1 - even;");
    for (const auto& [value, array] : moving_) {
      const std::string name = array.pointer + "_now";
      if (std::ranges::find(schedule_.prefetched, value) != schedule_.prefetched.end()) {
        put_on_chip(value, half_of(value, name, "even"));
      } else {
        out_.write("{} const {} = {} + now * {};", array.type, name, array.pointer, array.stride);
        out_.set_storage(value, {name});
      }
    }
    for (size_t k = 0; k < body_.carries.size() && shared_; ++k) {
      const auto [first, now, next] = body_.carries[k];
      put_on_chip(now, half_of(now, formatted("carry{}", k), "even"));
      put_on_chip(next, half_of(now, formatted("next{}", k), "odd"));
    }
  }

  void write_step() {
    enter_step();
    if (!schedule_.prefetched.empty()) {
      out_.write("const {} soon = {};", counter(), time_of(formatted("min(step + 1, {} - 1)", length_)));
      start_prefetch("soon");
    }
    int stage = schedule_.phases.front().stage;
    for (const Section& phase : schedule_.phases) {
      if (std::exchange(stage, phase.stage) != phase.stage) barrier();
      write_phase(out_, schedule_, phase, busy_);
    }
    finish_prefetch("odd");
    barrier();
    if (shared_) return;
    for (const LoopBody::Carry& carry : body_.carries) copy(carry.next, carry.now);
  }

  void write_end() {
    for (size_t k = 0; k < body_.carries.size(); ++k) {
      const auto [first, now, next] = body_.carries[k];
      if (shared_) put_on_chip(now, half_of(now, formatted("last{}", k), formatted("({} & 1)", length_)));
      out_.set_storage(next, {last_carries_[k]});
      copy(now, Access{next, body_.results[k].where});
    }
  }

  /// An array in global memory of which each step has its own part.
  struct Moving {
    std::string type, pointer, stride;
  };

  const Graph& outer_;
  const std::vector<int>& inputs_;
  const Loop& loop_;
  const Schedule& schedule_;
  const LoopBody& body_;
  const Graph& graph_;
  const std::vector<int>& results_;
  bool shared_;
  std::string_view space_;
  Writer out_;
  std::string length_;
  std::map<int, Moving> moving_;        // by value
  std::map<int, std::string> buffers_;  // by outer value
  std::vector<std::string> last_carries_;
  int64_t busy_ = 0;
};

}  // namespace looping

KILN_INLINE Launch loop_launch(const Graph& graph, const Value& scan, const std::vector<int>& results,
                               const Target& target) {
  return looping::LoopWriter(graph, scan, results, target).write();
}

}  // namespace kiln::detail
