// What the methods of a scatter share.
#pragma once

#include <string>
#include <string_view>

#include "../base/format.hpp"
#include "report.hpp"
#include "totals.hpp"

namespace kiln::detail::scattering {

struct Mode {
  std::string_view name, expression;
  Op op;
};

struct Job {
  Mode mode;
  DType dtype;  // unsigned where only the width matters, which makes fewer kernels and lets integers wrap
  DType index_dtype;
  Size outer, n, m, inner, index_outer, index_inner;

  Size places() const { return outer * n * inner; }
  Size updates() const { return outer * m * inner; }
  Size indices() const { return index_outer * m * index_inner; }

  bool folds() const { return mode.op != Op::copy; }
  Totals totals() const { return {folds() ? mode.op : Op::add, dtype}; }  // an assignment combines nothing
  std::string name(std::string_view method) const { return formatted("{}_{}_{}", mode.name, method, dtype); }

  RoutineSource source(const Target& target) const {
    RoutineSource source("scatter", mode.expression, target);
    source.define_element("ELEMENT", dtype).define("INDEX", row_of(index_dtype).stored).define("FOLDS", folds());
    source.define("EACH(i, count)", R"(_Pragma("unroll") for (int i = 0; i < (count); ++i))");
    totals().declare_in(source);
    return source.declare(report_function, {"report_index"});
  }
};

}  // namespace kiln::detail::scattering
