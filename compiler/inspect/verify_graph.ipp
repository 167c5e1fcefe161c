#pragma once

#include <utility>
#include <vector>

#include "../chain/chain.hpp"
#include "../loop/schedule.hpp"
#include "site.hpp"
#include "verify.hpp"

namespace kiln::detail {

namespace verifying {

class GraphChecker {
 public:
  /// The graph may have so many buffers and parameters.
  GraphChecker(const Graph& graph, size_t buffers, size_t parameters)
      : graph_(graph), buffers_(buffers), parameters_(parameters) {}

  void run() {
    for (site_.number = 0; site_.number < graph_.size(); ++site_.number) check(graph_.values[site_.number]);
    for (int k = 0; k < std::ssize(graph_.outputs); ++k) {
      const int id = graph_.outputs[k];
      Site{"output ", k}.require(is_index(id, graph_.values) && !graph_[id].has_results(),
                                 "an output must be an array of the graph");
    }
  }

 private:
  void require(bool holds, std::string_view rule) const { site_.require(holds, rule); }
  const Value& input(const Value& value, size_t k) const { return graph_[value.inputs[k]]; }

  void require_inputs(const Value& value, size_t count) const {
    require(value.inputs.size() == count, "a value must have as many inputs as its kind takes");
  }
  void require_type(const Value& value, DType dtype, int64_t size) const {
    require(value.dtype == dtype, "the dtypes of a value and its inputs must agree");
    require(value.size == size, "the sizes of a value and its inputs must agree");
  }

  void check(const Value& value) const {
    require(value.size >= 0, "a size must not be negative");
    for (const int id : value.inputs) {
      require(id >= 0 && id < site_.number, "inputs must come before their users");
      require(graph_[id].has_results() == (value.kind == Kind::result),
              "a routine or a scan is used through results, and nothing else is");
    }
    switch (value.kind) {
      case Kind::buffer:
        require(std::cmp_less(value.window().buffer, buffers_), "a window must lie on a buffer of the graph");
        return require_inputs(value, 0);
      case Kind::parameter: require(value.number < parameters_, "a parameter must be one of a loop's"); [[fallthrough]];
      case Kind::scalar:
      case Kind::iota: return require_inputs(value, 0);
      case Kind::check: return require(false, "a graph must hold a check as a view of an iota");
      case Kind::map: return check_map(value);
      case Kind::view: return check_view(value);
      case Kind::place: return check_place(value);
      case Kind::gather:
        require_inputs(value, 2);
        require(is_integer(input(value, 1).dtype), "positions must be integers");
        return require_type(value, input(value, 0).dtype, input(value, 1).size);
      case Kind::reduce: return check_reduce(value);
      case Kind::product: return check_product(value);
      case Kind::routine: return check_routine(value);
      case Kind::scan: return value.loop().schedule ? check_scheduled(value) : check_scan(value);
      case Kind::chain: return check_chain(value);
      case Kind::result: return check_result(value);
    }
  }

  void check_map(const Value& value) const {
    check_apply(site_, value.op, value.dtype, static_cast<int>(value.inputs.size()),
                [&](int k) { return input(value, k).dtype; });
    for (const int id : value.inputs) require_type(value, value.dtype, graph_[id].size);
  }

  void check_view(const Value& value) const {
    require_inputs(value, 1);
    const Value& source = input(value, 0);
    require_type(value, source.dtype, value.layout().size());
    require(stays_within(value.layout(), source.size), "a view must stay within its input");
    const bool needless =
        source.kind == Kind::scalar || (value.layout().is_identity(source.size) && !source.floating());
    require(!graph_.simple || !needless, "a simple graph must hold no reshape, and no view of a scalar");
  }

  void check_place(const Value& value) const {
    const Placement& placement = value.placement();
    size_t next = placement.has_base ? 1 : 0;
    require_inputs(value, next + placement.pieces.size());
    if (placement.has_base) require_type(input(value, 0), value.dtype, value.size);
    std::vector<bool> marked(value.size <= most_marked ? hint(value.size) : 0);
    int64_t covered = 0;
    for (const Layout& where : placement.pieces) {
      require_type(input(value, next++), value.dtype, where.size());
      require(stays_within(where, value.size), "a piece must stay within its place");
      covered += where.size();
      require(covered <= value.size && (marked.empty() || mark(marked, where)), "pieces must be disjoint");
    }
    require(placement.has_base || covered == value.size, "pieces without a base must cover their place");
  }

  void check_reduce(const Value& value) const {
    const Space& space = value.space();
    require_inputs(value, 1);
    check_fold(site_, value.op);
    require(space.length > 1 && space.parts >= 1 && (space.parts - 1) * part_length(space) < space.length,
            "a row must have several elements, and each of its parts some");
    require_type(input(value, 0), value.dtype, space.elements());
    require_type(value, value.dtype, space.results());
  }

  void check_product(const Value& value) const {
    const Contraction& what = value.contraction();
    require_inputs(value, 2);
    const DType dtype = input(value, 0).dtype;
    require_type(input(value, 0), dtype, what.a.elements());
    require_type(input(value, 1), dtype, what.b.elements());
    const bool widened = is_half(dtype) && (what.parts > 1 || what.spec.unrounded != 0);
    require_type(value, widened ? f32 : dtype, what.parts * what.result.elements());
    require(value.size > 0 && input(value, 0).size > 0, "a product must have results and terms");
    const bool multiplies = what.spec.form == ProductSpec::Form::matmul;
    require(!multiplies || (what.a[-1] == what.b[-2] && what.a[-2] == what.result[-2] && what.b[-1] == what.result[-1]),
            "the sides of a product's matrices must agree");
  }

  void check_routine(const Value& value) const {
    const std::vector<ArrayType>& types = value.call().inputs;
    const bool checked = value.inputs.size() > types.size();
    require_inputs(value, types.size() + std::max(value.call().scalars, checked ? 1 : 0));
    for (size_t k = 0; k < types.size(); ++k) require_type(input(value, k), types[k].dtype, types[k].shape.elements());
  }

  void check_body(const Value& scan, size_t buffers, size_t parameters) const {
    const Loop& loop = scan.loop();
    require(loop.length > 0 && loop.carries <= std::ssize(loop.body.outputs),
            "a scan must have steps, and give each carry");
    within([&] { return site_.name(); },
           [&] {
             GraphChecker(loop.body, buffers, parameters).run();
             if (loop.schedule) verify(loop.body, loop.schedule->phases, true);
           });
  }

  void check_scan(const Value& value) const {
    const Loop& loop = value.loop();
    check_body(value, 0, value.inputs.size());
    require(loop.carries + loop.sequences <= std::ssize(value.inputs),
            "a scan must have an input for each carry and sequence");
    for (int k = 0; k < std::ssize(value.inputs); ++k) {
      require(k < loop.body.size() && loop.body[k].kind == Kind::parameter && std::cmp_equal(loop.body[k].number, k),
              "a body must start with a parameter for each input");
      const Value& parameter = loop.body[k];
      const bool sequence = k >= loop.carries && k < loop.carries + loop.sequences;
      require_type(input(value, k), parameter.dtype, parameter.size * (sequence ? loop.length : Size(1)));
      if (k < loop.carries) require_type(loop.body[loop.body.outputs[k]], parameter.dtype, parameter.size);
    }
  }

  void check_scheduled(const Value& value) const {
    const Loop& loop = value.loop();
    const LoopBody& body = loop.schedule->body;
    require_inputs(value, body.sources.size());
    check_body(value, body.sources.size(), SIZE_MAX);  // its carries keep their old numbers
    for (size_t k = 0; k < body.sources.size(); ++k) {
      const auto [inside, start, stride] = body.sources[k];
      const Layout steps = repeated(Layout::strided(body.graph[inside].size, 1, start), loop.length, stride);
      require_type(input(value, k), body.graph[inside].dtype, input(value, k).size);
      require(stays_within(steps, input(value, k).size), "the steps of a scan must stay within its inputs");
    }
  }

  void check_chain(const Value& value) const {
    using Code = Instruction::Code;
    const auto& [chain, arrays, results] = value.chain();
    require(!chain->sources.empty() && chain->sinks.size() == results.size(),
            "a chain must have a source, and a result for each sink");
    const auto check_read = [&](const Access& access, DType dtype) {
      require(access.value >= 0 && access.value < value.chain().arrays && input(value, access.value).dtype == dtype &&
                  stays_within(access.layout, input(value, access.value).size),
              "a chain must read within its arrays");
    };
    const auto check_operand = [&](const Chain::Operand& operand, Size lines) {
      Access all = operand.batch;
      all.layout.append({lines, operand.line_stride}), all.layout.append({operand.terms, operand.term_stride});
      check_read(all, operand.dtype);
    };
    for (const Chain::Operand& operand : chain->row_operands) check_operand(operand, chain->extent.rows);
    for (const Chain::Operand& operand : chain->column_operands) check_operand(operand, chain->extent.columns);
    for (const Instruction& step : chain->code) {
      if (step.code == Code::load) check_read(step.access, step.dtype);
      require(step.code != Code::scalar || (step.access.value >= arrays && is_index(step.access.value, value.inputs) &&
                                            input(value, step.access.value).kind == Kind::scalar),
              "a chain's scalars must follow its arrays");
    }
  }

  void check_result(const Value& value) const {
    require_inputs(value, 1);
    const std::vector<Operation> results = input(value, 0).results();
    require(value.number < results.size(), "a result must be one that its input gives");
    require_type(value, results[value.number].dtype, results[value.number].size);
  }

  const Graph& graph_;
  size_t buffers_, parameters_;
  Site site_{"%", 0};
};

}  // namespace verifying

KILN_INLINE void verify(const Graph& graph) { verifying::GraphChecker(graph, graph.buffers.size(), 0).run(); }

}  // namespace kiln::detail
