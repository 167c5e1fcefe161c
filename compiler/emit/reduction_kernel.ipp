#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "in_place.hpp"
#include "orient.hpp"
#include "passes.hpp"
#include "reduction_kernel.hpp"
#include "row_staging.hpp"
#include "scope.hpp"
#include "team_fold.hpp"

namespace kiln::detail {

namespace reducing {

// A work-item that adds more terms than this also sums their rounding errors.
inline constexpr int64_t plain_terms = 64;

// To find an error takes six more additions, which would hold up a CPU's loads. So it adds runs of so many terms
// plainly, and finds the errors of adding those up.
inline constexpr int plain_run = 16;

class RowWriter {
 public:
  RowWriter(Writer& out, const Section& section, const ReductionShape& shape, const RowSite& site)
      : out_(out),
        section_(section),
        space_(section.space),
        shape_(shape),
        site_(site),
        columns_(space_.inner > 1),
        blocked_(shape.block > 1),
        row_width_(columns_ ? shape.width : 1),
        turn_(shape.team * (columns_ ? 1 : shape.width)),
        rows_(out, section, row_lanes(site.column, site.room)) {}

  void write() {
    const Passes order = order_passes(section_, shape_.slots > 0);
    length_ = out_.size("length", space_.length);
    if (space_.parts > 1) {
      const std::string run = out_.size("run", part_length(space_));
      begin_ = out_.position("begin", formatted("{} * {}", site_.part, run));
      length_ = out_.position("end", formatted("min({} + {}, {})", begin_, run, length_));
    }
    // A CPU takes a row's whole vectors in a loop that masks nothing, and then what is left.
    const bool cpu_vectors = !out_.target.gpu && !columns_ && shape_.width > 1;
    ragged_ = cpu_vectors && !(out_.exact_sizes && space_.length % shape_.width == 0);
    whole_ = ragged_ ? out_.position("whole", formatted("{} & -{}", length_, shape_.width)) : length_;
    if (shape_.slots > 0 && shape_.loads_first) load_early(order);
    for (const Pass& pass : order.passes) {
      const bool inner = &pass != &order.passes.front() && &pass != &order.passes.back();
      write_pass(pass, cpu_vectors && inner && site_.streams && shape_.slots > 0);
    }
    std::string condition = shape_.team > 1 ? site_.member + " == 0" : "";
    if (!site_.real.empty()) condition += (condition.empty() ? "" : " && ") + site_.real;
    if (!order.row_stores.empty())
      each_vector([&](Scope& rows, const Lanes&) { rows.store(order.row_stores, condition); });
  }

 private:
  Lanes row_lanes(const std::string& column, const std::string& room) const {
    Lanes lanes{site_.outer, row_width_, 1, room};
    if (space_.parts > 1) lanes.at.push_back({site_.part, space_.parts});
    if (columns_) lanes.at.push_back({column, space_.inner});
    return lanes;
  }

  /// Writes `body` for each vector of rows that the work-item has: on a CPU a block of columns, elsewhere just one.
  void each_vector(const std::function<void(Scope&, const Lanes&)>& body) {
    if (!blocked_) return body(rows_, row_lanes(site_.column, site_.room));
    out_.open("for (int b = 0; b * {} < {}; ++b)", shape_.width, site_.room);
    const std::string column = out_.position("column", formatted("{} + b * {}", site_.column, shape_.width));
    const Lanes lanes = row_lanes(column, out_.position("room", formatted("{} - b * {}", site_.room, shape_.width)));
    Scope rows(out_, section_, lanes);
    for (const int id : finished_) rows.bind(id, element("total", id));
    body(rows, lanes);
    out_.close();
  }

  std::string element(std::string_view stem, int id) const {
    return formatted("{}{}{}", stem, id, blocked_ ? "[b]" : "");
  }

  bool compensated(int id) const {
    const Instruction& instruction = section_.code[id];
    return instruction.op == Op::add && is_float(instruction.dtype) && part_length(space_) > plain_terms * turn_;
  }

  bool goes_in_runs(const Pass& pass) const {
    return !out_.target.gpu && std::ranges::any_of(pass.reductions, [&](int id) { return compensated(id); });
  }

  void start_totals(const Pass& pass) {
    std::vector<std::string> assignments;
    for (const int id : pass.reductions) {
      const Instruction& instruction = section_.code[id];
      const std::string start = Arithmetic(out_, shape_.width).identity(instruction.op, instruction.dtype);
      for (const std::string_view stem : {"total", "error", "run"}) {
        if ((stem != "total" && !compensated(id)) || (stem == "run" && out_.target.gpu)) continue;
        out_.write("{} {}{}{};", out_.type(instruction.dtype, shape_.width), stem, id,
                   blocked_ ? formatted("[{}]", shape_.block) : " = " + start);
        if (blocked_) assignments.push_back(element(stem, id) + " = " + start);
      }
    }
    for (const std::string& assignment : assignments)
      out_.write("for (int b = 0; b < {}; ++b) {};", shape_.block, assignment);
  }

  /// Where the member's first vector lies.
  std::string first_position() const {
    if (shape_.team == 1) return begin_;
    const std::string own = turn_ == shape_.team ? site_.member : formatted("{} * {}", site_.member, shape_.width);
    return begin_ == "0" ? own : begin_ + " + " + own;
  }

  /// Opens an unrolled loop over so many turns from `first` on, of which `sure` lie inside the row. Its position is
  /// `j`. Gives the number of blocks that it opened.
  int open_slots(const std::string& first, int slots, int sure) {
    out_.write("#pragma unroll");
    out_.open("for (int slot = 0; slot < {}; ++slot)", slots);
    out_.let(out_.index(), "j", formatted("{} + slot * {}", first, turn_));
    if (sure == slots) return 1;
    out_.open("if (slot < {} || j < {})", sure, length_);
    return 2;
  }

  /// A GPU's compiler moves no load across a branch, and keeps few narrow ones in flight. This gives the turns whose
  /// loads are therefore written before all else, in up to 16 registers or a whole row's 32; 0 if there is no need.
  int turns_ahead(const Pass& pass) const {
    const bool stores = shape_.stores_last && !pass.stores.empty();
    if (!(shape_.loads_first || stores) || pass.loads.empty()) return 0;
    int bytes = 0, words = 0;  // of a turn
    for (const int id : pass.loads) {
      if (is_early(id)) return 0;
      const Instruction& load = section_.code[id];
      const int own = size_of(load.dtype) * shape_.width;
      bytes += streams_elements(load, space_) ? own : 0, words += std::max(own / 4, 1);
    }
    if (shape_.slots > 0)
      return (stores || (pass.branches && bytes > 0)) && words * shape_.slots <= 32 ? shape_.slots : 0;
    if (bytes == 0 || (!pass.branches && bytes >= 16)) return 0;
    const int turns = std::min(16 / words, 8);
    return turns > 1 ? turns : 0;
  }

  bool is_early(int id) const { return std::ranges::count(early_, id) > 0; }

  /// The later passes' elements then arrive while the team works on the first. Most need those registers anyway.
  void load_early(const Passes& order) {
    for (size_t k = 1; k < order.passes.size(); ++k) {
      for (const int id : order.passes[k].loads) {
        if (streams_elements(section_.code[id], space_)) early_.push_back(id);
      }
    }
    if (!early_.empty()) load_ahead(early_, first_position(), shape_.slots, shape_.sure_slots);
  }

  void load_ahead(const std::vector<int>& loads, const std::string& first, int turns, int sure) {
    for (const int id : loads)
      out_.write("{} ahead{}[{}];", out_.stored_type(section_.code[id].dtype, shape_.width), id, turns);
    const int blocks = open_slots(first, turns, sure);
    LaneMemory memory(out_, element_lanes(row_lanes(site_.column, {})));
    for (const int id : loads) out_.write("ahead{}[slot] = {};", id, memory.load(section_.code[id].access));
    for (int block = 0; block < blocks; ++block) out_.close();
  }

  /// Opens the loop over the row, whose position is `j`, and gives the number of blocks that it opened, apart from a
  /// loop over runs.
  int open_loop(const Pass& pass) {
    const std::string first = first_position();
    const int ahead = turns_ahead(pass);
    if (shape_.slots > 0 && out_.target.gpu) {
      if (ahead > 0) load_ahead(pass.loads, first, shape_.slots, shape_.sure_slots);
      return open_slots(first, shape_.slots, shape_.sure_slots);
    }
    if (ahead > 0) {
      out_.open("for ({} from = {}; from < {}; from += {})", out_.index(), first, whole_, ahead * turn_);
      load_ahead(pass.loads, "from", ahead, 1);
      return 1 + open_slots("from", ahead, 1);
    }
    if (out_.target.ptx > 0) out_.write("#pragma unroll 4");  // other compilers warn where they cannot
    if (goes_in_runs(pass)) {
      const int run = plain_run * turn_;
      out_.open("for ({} from = {}; from < {}; from += {})", out_.index(), first, whole_, run);
      out_.open("for ({} j = from; j < min(from + {}, {}); j += {})", out_.index(), run, whole_, turn_);
    } else {
      out_.open("for ({} j = {}; j < {}; j += {})", out_.index(), first, whole_, turn_);
    }
    if (shape_.slots > 0) out_.write("const int slot = (int)j / {};", turn_);
    return 1;
  }

  void accumulate(Scope& elements, int id) {
    const Instruction& instruction = section_.code[id];
    Arithmetic arithmetic(out_, shape_.width);
    const std::string type = out_.type(instruction.dtype, shape_.width);
    std::string term = elements.value(instruction.operands[0]);
    if (const std::string real = elements.memory().real_lanes(); !real.empty() && !columns_) {
      const std::vector<Register> choice{{real, boolean},
                                         {term, instruction.dtype},
                                         {arithmetic.identity(instruction.op, instruction.dtype), instruction.dtype}};
      term = formatted("term{}", id);
      out_.write("const {} {} = {};", type, term, arithmetic.apply(Op::where, instruction.dtype, choice));
    }
    if (compensated(id) && out_.target.gpu) return add_with_error(id, term);
    const std::string sum = element(compensated(id) ? "run" : "total", id);
    out_.write("{} = {};", sum, fold_step(out_, instruction.op, {sum, instruction.dtype}, term, shape_.width));
  }

  /// By Knuth's exact error of a sum.
  void add_with_error(int id, const std::string& term) {
    const std::string type = out_.type(section_.code[id].dtype, shape_.width), total = element("total", id);
    out_.write("const {0} sum{1} = {2} + {3}, added{1} = sum{1} - {2};", type, id, total, term);
    out_.write("{0} += ({1} - (sum{2} - added{2})) + ({3} - added{2});", element("error", id), total, id, term);
    out_.write("{} = sum{};", total, id);
  }

  void end_run(const Pass& pass) {
    each_vector([&](Scope&, const Lanes&) {
      for (const int id : pass.reductions) {
        if (!compensated(id)) continue;
        add_with_error(id, element("run", id));
        out_.write("{} = 0;", element("run", id));
      }
    });
  }

  /// The elements at `j` of the rows at `row`.
  Lanes element_lanes(const Lanes& row) const {
    Lanes lanes{site_.outer, shape_.width, 1, row.room, site_.streams};
    lanes.at.push_back({"j", space_.length});
    if (columns_) lanes.at.push_back(row.at.back());
    return lanes;
  }

  /// Memory would rest during a pass that works on kept values, so that pass fetches ahead for the others.
  void anticipate(const Lanes& lanes) {
    LaneMemory memory(out_, lanes);
    for (const Instruction& instruction : section_.code) {
      if (moves_memory(instruction) && instruction.access.layout.size() == space_.elements())
        memory.anticipate(instruction.access, instruction.code == Instruction::Code::store);
    }
  }

  void write_elements(const Pass& pass, Scope& rows, const Lanes& lanes) {
    Scope elements(out_, section_, lanes);
    for (const int id : pass.row_values) {
      const std::string name = rows.value(id);
      elements.bind(id, columns_ ? name : Arithmetic(out_, shape_.width).splat({name, section_.code[id].dtype}));
    }
    for (const int id : pass.taken) elements.bind(id, formatted("kept{}[slot]", id));
    for (const int id : pass.loads) {
      if (is_early(id) || turns_ahead(pass) > 0) elements.bind_stored(id, formatted("ahead{}[slot]", id));
    }
    for (const int id : pass.reductions) accumulate(elements, id);
    for (const int id : pass.kept) out_.write("kept{}[slot] = {};", id, elements.value(id));
    elements.store(pass.stores, site_.real);
  }

  void write_last_vector(const Pass& pass) {
    out_.open("if ({} < {})", whole_, length_);
    out_.let(out_.index(), "j", whole_);
    if (shape_.slots > 0) out_.write("const int slot = (int)j / {};", turn_);
    Lanes lanes = element_lanes({});
    lanes.room = out_.position("room", length_ + " - j");
    write_elements(pass, rows_, lanes);
    if (goes_in_runs(pass)) end_run(pass);
    out_.close();
  }

  /// The work-item's own share of a total.
  std::string own_total(int id) {
    const Instruction& instruction = section_.code[id];
    const std::string total = element("total", id);
    if (compensated(id)) out_.write("{0} = isfinite({1}) ? {0} + {1} : {0};", total, element("error", id));
    return columns_ ? total : fold_lanes(out_, instruction.op, {total, instruction.dtype}, shape_.width);
  }

  void finish_totals(Scope& rows, const std::vector<int>& reductions) {
    std::vector<Share> shares;
    shares.reserve(reductions.size());
    for (const int id : reductions) shares.push_back({section_.code[id].op, {own_total(id), section_.code[id].dtype}});
    if (blocked_) return;
    const std::vector<std::string> totals = fold_shares(out_, shares, row_width_, shape_.team, shape_.spacing);
    for (size_t k = 0; k < totals.size(); ++k) {
      out_.write("const {} v{} = {};", out_.type(shares[k].value.dtype, row_width_), reductions[k], totals[k]);
      rows.bind(reductions[k], formatted("v{}", reductions[k]));
    }
  }

  /// Ahead of a pass, so that no element computes them again. A block keeps them beside its totals.
  void prepare_row_values(const Pass& pass) {
    for (const int id : pass.row_values) {
      const Instruction& instruction = section_.code[id];
      if (!blocked_) {
        rows_.value(id);
      } else if (instruction.code == Instruction::Code::apply && std::ranges::count(finished_, id) == 0) {
        out_.write("{} total{}[{}];", out_.type(instruction.dtype, shape_.width), id, shape_.block);
        each_vector([&](Scope& rows, const Lanes&) { out_.write("{} = {};", element("total", id), rows.value(id)); });
        finished_.push_back(id);
      }
    }
  }

  void write_pass(const Pass& pass, bool anticipates) {
    prepare_row_values(pass);
    for (const int id : pass.kept)
      out_.write("{} kept{}[{}];", out_.type(section_.code[id].dtype, shape_.width), id, shape_.slots);
    start_totals(pass);
    const int blocks = open_loop(pass);
    if (anticipates) anticipate(element_lanes({}));
    each_vector([&](Scope& rows, const Lanes& row) { write_elements(pass, rows, element_lanes(row)); });
    for (int block = 0; block < blocks; ++block) out_.close();
    if (goes_in_runs(pass)) end_run(pass), out_.close();
    if (ragged_) write_last_vector(pass);
    const auto mended = [&](int id) { return compensated(id); };
    if (!blocked_ || std::ranges::any_of(pass.reductions, mended)) {
      each_vector([&](Scope& rows, const Lanes&) { finish_totals(rows, pass.reductions); });
    }
    finished_.insert(finished_.end(), pass.reductions.begin(), pass.reductions.end());
  }

  Writer& out_;
  const Section& section_;
  const Space& space_;
  const ReductionShape& shape_;
  const RowSite& site_;
  bool columns_, blocked_;
  int row_width_;
  int turn_;  // how far along the row a team gets with one vector each
  Scope rows_;
  std::string begin_ = "0", length_;
  std::string whole_;    // where the whole vectors end
  bool ragged_ = false;  // whether part of one may follow
  std::vector<int> finished_;
  std::vector<int> early_;  // loads that precede the first pass
};

/// Splits `task`, which counts [outer, parts, runs of `columns` columns], into the coordinates of a site. Rows
/// that are `interleaved` count [parts, outer] instead.
inline void locate(Writer& out, const Space& space, std::string task, Size columns, bool interleaved, RowSite& site) {
  const auto split = [&](std::string_view stem, Size count) {
    const std::string rest = out.position("q", out.quotient(task, count));
    return out.position(stem, formatted("{} - {} * {}", std::exchange(task, rest), rest, out.size("period", count)));
  };
  if (interleaved && space.parts > 1) {
    site.outer = {{split("line", space.outer), space.outer}};
    site.part = task;
    return;
  }
  if (space.inner > 1) {
    const std::string vector = split("vector", ceil_div(space.inner, columns));
    const std::string each = out.target.gpu ? formatted("{}", columns) : out.size("task_columns", columns);
    site.column = out.position("first_column", formatted("{} * {}", vector, each));
    if (!out.target.gpu)
      site.room =
          out.position("room", formatted("min({}, {} - {})", each, out.size("columns", space.inner), site.column));
  }
  if (space.parts > 1) site.part = split("part", space.parts);
  site.outer = {{task, space.outer}};
}

/// As many as the shape has room for, unless that would leave a CPU's cores idle.
inline Size columns_of_task(const Space& space, const ReductionShape& shape, const Target& target) {
  if (shape.block == 1) return shape.width;
  const Size tasks = ceil_div(target.compute_units, space.outer * space.parts);
  return lesser(ceil_div(ceil_div(space.inner, tasks), 64) * 64, shape.width * shape.block);
}

/// Which member of which team the work-item `me` is.
inline std::pair<std::string, std::string> place_in_group(const ReductionShape& shape) {
  const int team = shape.team, spacing = shape.spacing;
  if (team == 1) return {"0", "me"};
  if (spacing == shape.teams && spacing > 1) return {formatted("me / {}", spacing), formatted("me % {}", spacing)};
  if (spacing == 1) return {formatted("me % {}", team), formatted("me / {}", team)};
  return {formatted("me / {} % {}", spacing, team), formatted("me / {0} * {1} + me % {1}", team * spacing, spacing)};
}

}  // namespace reducing

KILN_INLINE void write_row(Writer& out, const Section& section, const ReductionShape& shape, const RowSite& site) {
  reducing::RowWriter(out, section, shape, site).write();
}

KILN_INLINE void write_reduction(Writer& out, const Section& given) {
  const bool fills_gpu = out.target.gpu && given.space.elements() >= hardware::filling(out.target);
  const std::optional<Section> turned = fills_gpu        ? oriented(given)
                                        : out.target.gpu ? std::nullopt
                                                         : oriented_for_vectors(given);
  const Section& section = turned ? *turned : given;
  const Space& space = section.space;
  ReductionShape shape = reduction_shape(out.graph, section, out.target);
  shape.stores_last = out.target.gpu && !fills_gpu && shape.slots > 1 && shape.staged.empty();
  const bool columns = space.inner > 1;
  const Size task_columns = columns ? reducing::columns_of_task(space, shape, out.target) : Size(1);
  const Size tasks = space.outer * space.parts * ceil_div(space.inner, task_columns);
  Launch& launch = out.draft.launch;
  out.draft.source.kind = columns || space.parts > 1 || space.outer == 1 ? "reduce" : "row";
  out.draft.source.group_size = shape.team * shape.teams;
  out.draft.mergeable = out.target.gpu && is_small(space, out.target);
  out.note("along", columns ? "columns" : "rows");
  out.note("lanes", shape.width);
  out.note("team", shape.team);
  out.note("slots", shape.slots);

  RowSite site;
  const std::string count = out.size("tasks", tasks);
  if (!out.target.gpu) {
    // A core reads each line before it writes there, so a store to one that it has just loaded is nearly free.
    if (order_passes(section, false).passes.size() == 1) launch.in_place = in_place_pairs(out.graph, given);
    out.no_aliases &= launch.in_place.empty();
    const Size work = part_length(space) * lesser(space.inner, task_columns);
    const Size each = ceil_div(cpu_share(section, out.target), work);
    launch.command.groups = ceil_div(tasks, each);
    out.open("for ({0} task = group * {1}; task < min((group + 1) * {1}, {2}); ++task)", out.index(),
             out.size("share", each), count);
    reducing::locate(out, space, "task", task_columns, false, site);
    site.streams = space.inner <= int64_t{shape.width} * shape.block && outgrows_cache(section);
    write_row(out, section, shape, site);
    return out.close();
  }
  launch.command.groups = ceil_div(tasks, shape.teams);
  const auto [member, team] = reducing::place_in_group(shape);
  site.member = "member";
  out.write("const int me = (int)get_local_id(0){};", shape.team == 1 ? "" : ", member = " + member);
  std::string task = "group";
  if (shape.teams > 1) {
    out.write("const {} task = group * {} + {};", out.index(), shape.teams, team);
    out.write("const bool real = task < {};", count);
    site.real = "real";
    task = out.position("own", "real ? task : 0");
  }
  reducing::locate(out, space, task, task_columns, !columns && shape.spacing > 1, site);
  RowStaging staging(out, section, shape);
  write_row(out, section, shape, site);
  staging.finish();
}

}  // namespace kiln::detail
