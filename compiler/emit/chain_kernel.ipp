#pragma once

#include <algorithm>
#include <array>

#include "../base/format.hpp"
#include "chain_code.hpp"
#include "chain_kernel.hpp"
#include "chain_unit.hpp"
#include "describe.hpp"
#include "scope.hpp"
#include "team_fold.hpp"

namespace kiln::detail {

namespace chain_writing {

// Jobs go band by band, so that a band's operands stay in the cache. Masks mostly let later rows see more, and the
// heaviest jobs of a band come first.
inline constexpr std::string_view locate_text =
    R"(const int thread = (int)get_local_id(0) & (THREADS - 1), member = thread % TEAM;
const index first_batch = group / (BAND * {row_tiles}) * BAND, band = min({batches} - first_batch, (index)BAND);
const index job = group - first_batch * {row_tiles}, {batch} = first_batch + job % band;
const index row_tile = {row_tile}, first_row = row_tile * ROWS;
)";

// The shift lags behind the maximum by up to 5, which f16 has room for, and so seldom moves after the first tile.
inline constexpr std::string_view follow_text = R"(EACH(r, OWN_ROWS) {{
  if ({moves}) {{
    const Rows moved = fmin(fmax(shift[r], {greatest}), (Rows)FLT_MAX), gap = shift[r] - moved, shrink = {shrink};
    shift[r] = moved;
{rescale}  }}
}}
)";

// All loads come before the first store, which they would otherwise wait for.
inline constexpr std::string_view add_to_sums_text =
    R"({each_column} if (COLUMN_GAP(c) < columns_left) EACH(r, OWN_ROWS) EACH(lane, WIDTH) {{
  const index row = first_row + ROW(r) + lane;
  global float* const sum = {sums} + (matrix * {columns} + own_column + COLUMN_GAP(c)) * {rows} + row;
  float* const term = (float*)&term0[c][r] + lane;
  if (row < {rows}) {action};
}}
)";

/// Marks the argument that counts a chain's turns.
inline constexpr int turn_mark = 0;

class ChainWriter {
 public:
  ChainWriter(const Graph& graph, const BoundChain& chain, const Target& target)
      : chain_(chain),
        tile_(chain.tile),
        tensor_(tile_.on_tensor_cores()),
        out_(graph, target, chain.wide),
        arithmetic_(out_, tile_.width),
        rows_(out_.size("rows", chain.extent.rows)),
        columns_(out_.size("columns", chain.extent.columns)),
        code_(out_, chain) {
    out_.elements = chain.extent.elements();
    out_.draft.source.group_size = tile_.threads();
  }

  Launch write() && {
    locate_job();
    UnitRequest request{chain_, operands(chain_.row_operands, "of_rows"),
                        operands(chain_.column_operands, "of_columns"), rows_, columns_};
    UnitText unit = tensor_ ? tensor_unit(out_, request) : portable_unit(out_, request);
    unit.macros.emplace_back("EACH(i, n)", R"(_Pragma("unroll") for (int i = 0; i < (n); ++i))");
    for (const auto& [head, text] : unit.macros) out_.define(head, text);
    out_.lines(unit.start);
    code_.hold_rows();
    write_sweeps(unit);
    if (!chain_.turns) finish_rows();
    return described();
  }

 private:
  // ---- Where a work-item is

  void locate_job() {
    out_.write("enum {{ ROWS = {}, COLUMNS = {}, THREADS = {}, TEAM = {}, OWN_ROWS = {}, WIDTH = {} }};", tile_.rows,
               tile_.columns, tile_.threads(), tile_.team, tile_.own_rows, tile_.width);
    out_.write("enum {{ OWN_COLUMNS = COLUMNS / TEAM, BAND = {} }};", out_.target.gpu ? 16 : 1);
    out_.write("typedef {} index;", out_.index());
    out_.write("typedef {} Rows;", out_.type(f32, tile_.width));
    const std::string row_tiles = out_.size("row_tiles", chain_.row_tiles());
    // A CPU's driver gives each core a run of work-groups, so there the heavy and the light take turns.
    const std::string rank =
        out_.target.gpu ? "job / band" : formatted("(job % 2 == 0 ? job / 2 : {} - 1 - job / 2)", row_tiles);
    out_.lines(fmt::format(locate_text, fmt::arg("row_tiles", row_tiles),
                           fmt::arg("batches", out_.size("batches", chain_.batches_of_a_launch())),
                           fmt::arg("batch", chain_.turns ? "matrix" : "batch"),
                           fmt::arg("row_tile", chain_.turned ? rank : formatted("{} - 1 - {}", row_tiles, rank))));
    out_.size("tiles", chain_.column_tiles());
    if (chain_.turns) {
      out_.write("const index batch = (matrix / {0} * {1} + {2}) * {0} + matrix % {0};",
                 out_.size("kept", chain_.turns->kept), out_.size("turns", chain_.turns->count),
                 out_.parameter("int", "turn", {.size = 4, .index = turn_mark}));
    }
    if (!chain_.survey) return;
    const std::string period = out_.size("mask_period", chain_.survey->period);
    const std::string repeats = out_.size("repeats", chain_.survey->repeats);
    out_.write("global const uchar* const states = {} + (batch % {} / {} * {} + row_tile) * tiles;",
               out_.storage(chain_.states, false).pointer, period, repeats, row_tiles);
  }

  std::vector<OperandText> operands(const std::vector<Chain::Operand>& list, std::string_view stem) {
    std::vector<OperandText> texts;
    for (const Chain::Operand& operand : list) {
      const auto& [value, batches] = operand.batch;
      const std::string name = formatted("{}{}", stem, texts.size());
      const std::string start = out_.pointer(out_.storage(value, false), {value, Layout()});
      const std::string at = LaneMemory(out_, {{{"batch", chain_.extent.batches}}}).iota(batches);
      out_.write("global const {}* const {} = {} + {};", out_.stored_type(operand.dtype), name, start, at);
      texts.push_back({operand, name, out_.size("stride", operand.line_stride),
                       operand.term_stride == 1 ? "1" : out_.size("stride", operand.term_stride)});
    }
    return texts;
  }

  // ---- The sweep

  /// One, or a second without the shortcut if its gamble is lost.
  void write_sweeps(const UnitText& unit) {
    const auto each_total = [&](auto write) {
      for (size_t k = 0; k < chain_.sinks.size(); ++k) write(chain_.sinks[k], k);
    };
    each_total([&](const Chain::Sink& sink, size_t k) {
      out_.write("{} total{}[{}][OWN_ROWS];", code_.type_of(sink.total), k, features_of(sink));
    });
    if (chain_.shift) out_.write("Rows shift[OWN_ROWS];");
    if (chain_.shortcut.gambles)
      out_.write("#pragma unroll 1"), out_.open("for (int careful = 0; careful < 2; ++careful)");
    out_.write("index tile = 0;");
    // PoCL miscompiles some barriers in a loop that may run no step, so even a row of dead tiles takes its last.
    if (chain_.survey) out_.write("while (tile < tiles - 1 && {}) ++tile;", is_skipped("tile"));
    out_.lines(unit.start_sweep);
    code_.hold_columns("tile", "0");
    each_total([&](const Chain::Sink& sink, size_t k) {
      out_.write("{} EACH(r, OWN_ROWS) total{}[f][r] = {};", each_feature(sink), k, code_.identity_of(sink));
    });
    if (chain_.shift) out_.write("EACH(r, OWN_ROWS) shift[r] = -FLT_MAX;");
    write_steps(unit);
    if (!chain_.shortcut.gambles) return;
    out_.write("float witness = 0;  // a term that is NaN spoils all the totals of its row");
    each_total([&](const Chain::Sink& sink, size_t k) {
      if (chain_.code[sink.total].op == Op::add) out_.write("EACH(r, OWN_ROWS) witness += total{}[0][r];", k);
    });
    // Only after a vote does the assembler know that a warp agrees, and keep the loop's addresses in uniform registers.
    out_.write("if (!in_any_lane(in_any_item(witness != witness))) break;");
    out_.close();
  }

  /// The first turn starts the sums of all tiles.
  std::string is_skipped(std::string_view tile) const {
    return formatted("{}!(states[{}] & {})", chain_.turns ? "turn > 0 && " : "", tile, +tile_is_live);
  }

  int features_of(const Chain::Sink& sink) const {
    return sink.factor < 0 ? 1 : own_features(chain_.column_operands[sink.factor].terms, tile_);
  }
  std::string each_feature(const Chain::Sink& sink) const {
    return fmt::format(fmt::runtime(out_.target.gpu ? "EACH(f, {})" : "for (int f = 0; f < {}; ++f)"),
                       features_of(sink));
  }

  void write_steps(const UnitText& unit) {
    if (tensor_) out_.write("int stage = 0;");
    // On a `do`, this pragma makes Mesa 22.3 abort the process.
    if (!out_.target.gpu || out_.target.ptx > 0) out_.write("#pragma unroll 1");
    out_.open("do");
    out_.write("const index first_column = tile * COLUMNS;");
    std::string whole = formatted("first_column + COLUMNS <= {}", columns_);
    if (chain_.shortcut.gambles) whole += " && !careful";
    if (chain_.survey) whole += formatted(" && !(states[tile] & {})", +tile_is_masked);
    out_.write("const bool whole = {};", whole);
    out_.write("index next_tile = tile + 1;");
    if (chain_.survey) out_.write("while (next_tile < tiles && {}) ++next_tile;", is_skipped("next_tile"));
    for (size_t k = 0; k < chain_.sources.size(); ++k) out_.write("Rows source{}[OWN_COLUMNS][OWN_ROWS];", k);
    out_.lines(unit.start_sources);
    code_.hold_columns("next_tile", "1 - stage");
    out_.lines(unit.finish_sources);
    out_.write("index own_column = first_column + FIRST_COLUMN;");
    // Or the compiler works out each column's place in the tile beforehand, and keeps them all in registers.
    if (tensor_) out_.write(R"(asm volatile("" : "+{}"(own_column));)", chain_.wide ? 'l' : 'r');
    out_.write("const index columns_left = {} - own_column;", columns_);
    if (chain_.shift) follow_maximum();
    chain_.turns ? add_to_sums() : write_terms();
    out_.lines(unit.sinks);
    out_.write("tile = next_tile{};", tensor_ ? ", stage = 1 - stage" : "");
    out_.close(" while (tile < tiles);");
  }

  void follow_maximum() {
    const Instruction& fold = chain_.code[chain_.sinks[0].total];
    const std::string top = "total0[0][r]";
    out_.write("Rows exponent[OWN_COLUMNS][OWN_ROWS];");
    out_.lines("Rows greatest[OWN_ROWS];\nEACH(r, OWN_ROWS) greatest[r] = -INFINITY;");
    code_.each_element({0}, [&](size_t /*sink*/, const std::string& term) {
      out_.write("greatest[r] = {};", code_.folded(fold, "greatest[r]", term));
      out_.write("exponent[c][r] = {};", term);
    });
    out_.write("EACH(r, OWN_ROWS) {} = {};", top, code_.folded(fold, top, "greatest[r]"));
    std::string rescale;
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      if (chain_.sinks[k].rescaled)
        rescale += formatted("    {} total{}[f][r] *= shrink;\n", each_feature(chain_.sinks[k]), k);
    }
    const std::string ahead = formatted("({} > shift[r] + 5.0f)", top);
    const std::string moves = tensor_ ? "in_any_lane" + ahead : tile_.team == 1 ? "any" + ahead : "true";
    out_.lines(fmt::format(
        follow_text, fmt::arg("moves", moves), fmt::arg("rescale", rescale),
        fmt::arg("greatest", fold_team(out_, Op::maximum, {top, f32}, tile_.width, tile_.team, 1)),
        fmt::arg("shrink", code_.is_rough() ? "rough_exp(gap)" : arithmetic_.apply(Op::exp, f32, {{"gap", f32}}))));
  }

  /// A fold takes each tile by itself first, so that a long sum does not stall.
  void write_terms() {
    std::vector<size_t> sinks;
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      const Chain::Sink& sink = chain_.sinks[k];
      if (chain_.shift && k == 0) continue;
      sinks.push_back(k);
      out_.write("{} term{}[{}][OWN_ROWS];", code_.type_of(sink.total), k, sink.factor < 0 ? "1" : "OWN_COLUMNS");
      if (sink.factor < 0) out_.write("EACH(r, OWN_ROWS) term{}[0][r] = {};", k, code_.identity_of(sink));
    }
    code_.each_element(sinks, [&](size_t k, const std::string& term) {
      if (chain_.sinks[k].factor >= 0) return out_.write("term{}[c][r] = {};", k, term);
      const std::string part = formatted("term{}[0][r]", k);
      out_.write("{} = {};", part, code_.folded(chain_.code[chain_.sinks[k].total], part, term));
    });
    for (const size_t k : sinks) {
      if (chain_.sinks[k].factor >= 0) continue;
      const std::string total = formatted("total{}[0][r]", k);
      out_.write("EACH(r, OWN_ROWS) {} = {};", total,
                 code_.folded(chain_.code[chain_.sinks[k].total], total, formatted("term{}[0][r]", k)));
    }
  }

  void add_to_sums() {
    out_.write("Rows term0[OWN_COLUMNS][OWN_ROWS];");
    code_.each_element({0}, [&](size_t /*sink*/, const std::string& term) { out_.write("term0[c][r] = {};", term); });
    const std::string sums = out_.storage(chain_.code[chain_.sinks[0].store].access.value, true).pointer;
    const auto each_sum = [&](std::string_view action) {
      return fmt::format(add_to_sums_text, fmt::arg("each_column", code_.each_column()), fmt::arg("sums", sums),
                         fmt::arg("rows", rows_), fmt::arg("columns", columns_), fmt::arg("action", action));
    };
    out_.lines("if (turn > 0) " + each_sum("*term += *sum") + each_sum("*sum = *term"));
  }

  void finish_rows() {
    Scope scope = code_.each_row("0");
    if (chain_.shift) scope.bind(*chain_.shift, "shift[r]");
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      if (chain_.sinks[k].factor >= 0) continue;
      const int id = chain_.sinks[k].total;
      const Register own{formatted("total{}[0][r]", k), code_.dtype_of(id)};
      out_.write("const {} v{} = {};", code_.type_of(id), id,
                 fold_team(out_, chain_.code[id].op, own, tile_.width, tile_.team, 1));
      scope.bind(id, formatted("v{}", id));
    }
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      const Chain::Sink& sink = chain_.sinks[k];
      const Instruction& store = chain_.code[sink.store];
      const int needed = sink.factor < 0 ? store.operands[0] : sink.scale;
      const std::string value = needed < 0 ? "1.0f" : scope.value(needed);
      out_.open("if (first_row + ROW(r) < {}{})", rows_, sink.factor < 0 ? " && member == 0" : "");
      if (sink.factor < 0) {
        LaneMemory(out_, code_.lanes_at("0", 1)).store(store.access, arithmetic_.pack({value, store.dtype}));
      } else {
        store_features(k, value);
      }
      out_.close();
    }
    out_.close();
  }

  void store_features(size_t k, const std::string& scale) {
    const Chain::Sink& sink = chain_.sinks[k];
    const Instruction& store = chain_.code[sink.store];
    const int features = chain_.column_operands[sink.factor].terms;
    const bool pairs = tensor_ && features % 2 == 0;  // of neighbouring features
    out_.open("{} if ({}FEATURE(f) < {})", each_feature(sink), pairs ? "f % 2 == 0 && " : "", features);
    out_.write("const index feature = FEATURE(f);");
    const int width = pairs ? 2 : tile_.width;
    out_.write("const {0} finished = ({0})({1}) * {2};", out_.type(f32, width),
               listed(pairs ? 2 : 1, [&](int next) { return formatted("total{}[f | {}][r]", k, next); }), scale);
    std::string packed = "as_ushort2(pair)";
    if (pairs && is_half(store.dtype)) {
      out_.write("uint pair;");
      out_.write(R"(asm("cvt.rn.{}x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(finished.y), "f"(finished.x));)",
                 name_of(store.dtype));
    } else {
      packed = Arithmetic(out_, width).pack({"finished", store.dtype});
    }
    if (pairs) {
      const Lanes lanes{{{"batch", chain_.extent.batches}, {"row", chain_.extent.rows}, {"feature", features}}, 2};
      LaneMemory(out_, lanes).store({store.access.value, Layout::identity(store.access.layout.size())}, packed);
    } else {
      LaneMemory(out_, code_.lanes_at("feature", features)).store(store.access, packed);
    }
    out_.close();
  }

  Launch described() {
    constexpr std::array units{"portable", "mma", "wgmma"};
    KernelSource& source = out_.draft.source;
    source.kind = "chain";
    source.name = formatted("chain_{}_{}x{}", units[static_cast<size_t>(tile_.unit)], tile_.rows, tile_.columns);
    Section section{.space = {}, .reads = {}, .code = chain_.code, .reason = {}};
    for (int id = 0; id < std::ssize(chain_.code); ++id) {  // in the order in which the products take them
      if (const auto made = std::ranges::find(chain_.sources, id, &Chain::Source::step); made != chain_.sources.end()) {
        section.reads.push_back(chain_.row_operands[made->row_operand].batch);
        section.reads.push_back(chain_.column_operands[made->column_operand].batch);
      } else if (chain_.code[id].code == Code::product) {
        section.reads.push_back(
            chain_.column_operands[std::ranges::find(chain_.sinks, id, &Chain::Sink::total)->factor].batch);
      }
    }
    describe(out_, {&section, 1});
    Launch& launch = out_.draft.launch;
    launch.command.groups = chain_.jobs(tile_);
    launch.command.reason = "a chain, whose middle is never stored";
    for (const auto* values : {&launch.reads, &launch.writes}) {
      for (const int value : *values) launch.command.bytes += out_.graph[value].bytes();
    }
    return finish(std::move(out_.draft), out_.target);
  }

  const BoundChain& chain_;
  const ChainTile& tile_;
  bool tensor_;
  Writer out_;
  Arithmetic arithmetic_;
  std::string rows_, columns_;
  ChainCode code_;
};

inline BoundChain bound(const Graph& graph, const Value& call, const std::vector<int>& results) {
  BoundChain chain{*call.chain().chain};
  const auto bind = [&](Access& access, const std::vector<int>& values) {
    access.value = values[access.value];
    chain.wide |= graph[access.value].kind != Kind::scalar && graph[access.value].size > max_narrow_size;
  };
  const auto bind_code = [&](std::vector<Instruction>& code) {
    for (Instruction& step : code) {
      if (step.access.value >= 0) bind(step.access, step.code == Code::store ? results : call.inputs);
      if (step.code == Code::iota) chain.wide |= step.access.layout.bounds().second > max_narrow_size;
    }
  };
  bind_code(chain.code), bind_code(chain.shortcut.code);
  if (chain.survey) bind_code(chain.survey->code);
  for (Chain::Operand& operand : chain.row_operands) bind(operand.batch, call.inputs);
  for (Chain::Operand& operand : chain.column_operands) bind(operand.batch, call.inputs);
  chain.wide |= greater(chain.extent.columns, chain.jobs(chain.tile) * chain.column_tiles()) > max_narrow_size;
  return chain;
}

}  // namespace chain_writing

KILN_INLINE std::vector<Launch> chain_launches(Graph& graph, int chain, const std::vector<int>& results,
                                               const Target& target) {
  BoundChain bound = chain_writing::bound(graph, graph[chain], results);
  std::vector<Launch> launches;
  if (bound.survey) {
    const Size tiles = bound.masks() * bound.row_tiles() * bound.column_tiles();
    bound.states = graph.add({{.kind = Kind::result, .dtype = u8, .size = tiles}});
    launches.push_back(survey_launch(graph, bound, target));
  }
  launches.push_back(chain_writing::ChainWriter(graph, bound, target).write());
  for (int turn = 1; turn < bound.launches(); ++turn) {
    launches.push_back(launches.back());
    for (PlanArgument& argument : launches.back().command.arguments) {
      if (argument.kind == PlanArgument::Kind::constant && argument.index == chain_writing::turn_mark)
        argument.value = turn;
    }
  }
  return launches;
}

}  // namespace kiln::detail
