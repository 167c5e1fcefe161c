// A chain's element-wise code within its kernel: for each of a work-item's elements, and beforehand for what is the
// same along a row or down a column.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "../base/convert.hpp"
#include "../base/format.hpp"
#include "../chain/chain.hpp"
#include "scope.hpp"
#include "team_fold.hpp"

namespace kiln::detail::chain_writing {

using Code = Instruction::Code;
using Names = std::map<int, std::string>;  // of steps

inline constexpr std::string_view ptx_functions = R"(float rough_exp(float a) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a * M_LOG2E_F));
  return a;
}
float rough_reciprocal(float a) {
  asm("rcp.approx.f32 %0, %0;" : "+f"(a));
  return a;
}
float rough_sigmoid(float a) { return rough_reciprocal(1 + rough_exp(-a)); }
float rough_tanh(float a) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(a));
  return a;
}
int in_any_item(int holds) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; bar.red.or.pred p, 0, p; selp.b32 %0, 1, 0, p; }" : "+r"(holds) :: "memory");
  return holds;
}
int in_any_lane(int holds) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; vote.sync.any.pred p, p, -1; selp.b32 %0, 1, 0, p; }" : "+r"(holds));
  return holds;
}
)";

class ChainCode {
 public:
  ChainCode(Writer& out, const Chain& chain)
      : out_(out),
        chain_(chain),
        tile_(chain.tile),
        tensor_(tile_.on_tensor_cores()),
        section_{.space = {}, .reads = {}, .code = chain.shortcut.code, .reason = {}},
        held_(held_by(chain)),
        arithmetic_(out, tile_.width),
        rows_(out.size("rows", chain.extent.rows)),
        columns_(out.size("columns", chain.extent.columns)) {
    // Elsewhere a work-item has rows enough for each column that it loads.
    if (!tensor_) std::erase_if(held_, std::mem_fn(&Held::by_column));
    if (tensor_) out_.helper(std::string(ptx_functions));
  }

  DType dtype_of(int step) const { return section_.code[step].dtype; }
  std::string type_of(int step) { return out_.type(dtype_of(step), tile_.width); }
  bool is_rough() const { return tensor_ && chain_.liberty != Liberty::none; }

  std::string folded(const Instruction& fold, const std::string& a, const std::string& b) {
    return fold_step(out_, fold.op, {a, fold.dtype}, b, tile_.width);
  }

  std::string identity_of(const Chain::Sink& sink) {
    return arithmetic_.identity(chain_.code[sink.total].op, dtype_of(sink.total));
  }

  Lanes lanes_at(std::string column, Size columns, std::string row = "row") const {
    const std::string room = tile_.width > 1 ? formatted("{} - {}", rows_, row) : "";
    return {{{"batch", chain_.extent.batches}, {std::move(column), columns}, {std::move(row), chain_.extent.rows}},
            tile_.width,
            1,
            room};
  }

  std::string_view each_column() const {
    return out_.target.gpu ? "EACH(c, OWN_COLUMNS)" : "for (int c = 0; c < OWN_COLUMNS; ++c)";
  }

  /// Opens a loop over the work-item's rows. Those past the end stand for the last.
  Scope each_row(std::string column) {
    out_.open("EACH(r, OWN_ROWS)");
    out_.write("const index row = min(first_row + ROW(r), {} - 1);", rows_);
    return {out_, section_, lanes_at(std::move(column), chain_.extent.columns)};
  }

  void hold_rows() {
    for (size_t k = 0; k < held_.size(); ++k) {
      const std::string type = type_of(held_[k].step);
      held_[k].by_column
          ? out_.local_array(type, formatted("held{}", k), {2, tile_.columns / tile_.team / 4, tile_.team, 4}, 16)
          : out_.write("{} held{}[OWN_ROWS];", type, k);
    }
    if (std::ranges::count(held_, false, &Held::by_column) == 0) return;
    Scope scope = each_row("0");
    for (size_t k = 0; k < held_.size(); ++k) {
      if (!held_[k].by_column) out_.write("held{}[r] = {};", k, scope.value(held_[k].step));
    }
    out_.close();
  }

  /// Each column's values are worked out once, and laid down so that a work-item reads four of its own at a time.
  void hold_columns(std::string_view tile, std::string_view stage) {
    if (std::ranges::count(held_, true, &Held::by_column) == 0) return;
    out_.open("if (thread < COLUMNS && {} < tiles)", tile);
    out_.write("const index column = min({} * COLUMNS + thread, {} - 1);", tile, columns_);
    Scope scope(out_, section_, lanes_at("column", chain_.extent.columns, "0"));
    std::vector<int> steps;
    for (const Held& held : held_) {
      if (held.by_column) steps.push_back(held.step);
    }
    const std::vector<bool> needed = cone_of(section_.code, steps);
    for (int id = 0; id < std::ssize(needed); ++id) {  // all loads are under way before any is waited for
      if (needed[id] && section_.code[id].code == Code::load) scope.value(id);
    }
    write_special(scope, needed);
    for (size_t k = 0; k < held_.size(); ++k) {
      if (!held_[k].by_column) continue;
      out_.write("held{}[{}][thread / 16][thread / 2 % 4][thread / 8 % 2 * 2 + thread % 2] = {};", k, stage,
                 scope.value(held_[k].step));
    }
    out_.close();
  }

  /// Twice: for tiles with no mask and no edge in them, and for the others.
  template <class Take>
  void each_element(const std::vector<size_t>& sinks, Take take) {
    out_.open("if (whole)");
    write_elements(sinks, true, take);
    out_.close(), out_.open("else");
    write_elements(sinks, false, take);
    out_.close();
  }

 private:
  std::string held_name(size_t k) const {
    return fmt::format(fmt::runtime(held_[k].by_column ? "held{}[stage][c / 4][member][c % 4]" : "held{}[r]"), k);
  }

  /// The text of a step that is not computed as in any other kernel; else empty.
  std::string special(Scope& scope, int id) {
    const Instruction& step = section_.code[id];
    if (step.code == Code::product) {
      const auto source = std::ranges::find(chain_.sources, id, &Chain::Source::step);
      return arithmetic_.fit({formatted("source{}[c][r]", source - chain_.sources.begin()), step.dtype});
    }
    constexpr std::array rough{Op::exp, Op::reciprocal, Op::sigmoid, Op::tanh};
    if (is_rough() && std::ranges::count(rough, step.op) > 0 && step.dtype != f64)
      return arithmetic_.fit(
          {formatted("rough_{}({})", row_of(step.op).name, scope.value(step.operands[0])), step.dtype});
    return {};
  }

  /// The scope writes all the other steps by itself, when they are asked for.
  void write_special(Scope& scope, const std::vector<bool>& needed) {
    for (int id = 0; id < std::ssize(needed); ++id) {
      const std::string text = needed[id] ? special(scope, id) : "";
      if (text.empty()) continue;
      out_.write("const {} v{} = {};", type_of(id), id, text);
      scope.bind(id, formatted("v{}", id));
    }
  }

  int term_of(size_t sink, bool whole) const {
    return whole ? chain_.shortcut.terms[sink] : chain_.term_of(chain_.sinks[sink]);
  }

  /// What is at hand for an element's terms. Those that come after the maximum go on from its terms.
  Names given_for(bool maximum, bool whole) const {
    Names given;
    for (size_t k = 0; k < held_.size(); ++k) given.emplace(held_[k].step, held_name(k));
    if (!chain_.shift || maximum) return given;
    given.emplace(*chain_.shift, "shift[r]");
    given.emplace(term_of(0, whole), "exponent[c][r]");
    return given;
  }

  /// Hands each sink's term to `take`, for each of the work-item's elements. Past the last column it adds nothing.
  template <class Take>
  void write_elements(const std::vector<size_t>& sinks, bool whole, Take take) {
    const bool maximum = chain_.shift && sinks[0] == 0;
    const Names given = given_for(maximum, whole);
    std::vector<int> terms, known;
    for (const size_t k : sinks) terms.push_back(term_of(k, whole));
    for (const auto& [id, name] : given) known.push_back(id);
    std::vector<bool> needed = cone_of(section_.code, terms, known);
    for (const int id : known) needed[id] = false;
    bool loads = false;
    for (size_t id = 0; id < needed.size(); ++id) loads |= needed[id] && section_.code[id].code == Code::load;

    out_.open("{}", each_column());
    if (!whole) out_.write("const bool inside = COLUMN_GAP(c) < columns_left;");
    out_.write("const index column = {}own_column + COLUMN_GAP(c);",
               !whole && loads ? "!inside ? first_column : " : "");
    Scope scope = each_row("column");
    for (const auto& [id, name] : given) scope.bind(id, name);
    write_special(scope, needed);
    for (size_t n = 0; n < sinks.size(); ++n) {
      const Chain::Sink& sink = chain_.sinks[sinks[n]];
      const bool vanishes = whole || (sink.rescaled && section_.code[terms[n]].op == Op::exp);  // of -inf
      const std::string term = scope.value(terms[n]), kept = vanishes ? term : formatted("kept{}", sinks[n]);
      if (!vanishes) out_.write("const {} {} = inside ? {} : {};", type_of(sink.total), kept, term, identity_of(sink));
      take(sinks[n], kept);
    }
    out_.close(), out_.close();
  }

  Writer& out_;
  const Chain& chain_;
  const ChainTile& tile_;
  bool tensor_;
  Section section_;
  std::vector<Held> held_;
  Arithmetic arithmetic_;
  std::string rows_, columns_;
};

}  // namespace kiln::detail::chain_writing
