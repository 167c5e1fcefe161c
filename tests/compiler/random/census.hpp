// Counts what occurred in the plans of random programs, so that a test cannot stop covering something in silence.
#pragma once

#include <map>
#include <optional>
#include <sstream>
#include <string_view>

#include "../../support/catch.hpp"
#include "../../support/forms.hpp"

namespace kiln::test {

class Census {
 public:
  void add(const Forms& forms) {
    for (const std::string_view pass : forms.passes) ++counts_[pass];
    for (const detail::Value* product : forms.heroes(detail::Kind::product)) {
      const detail::Contraction& what = product->contraction();
      ++counts_[std::array{what.a.size() > 2 ? "batched product" : "product", "convolution", "input_grad",
                           "weight_grad"}[static_cast<int>(what.spec.form)]];
    }
    for (const detail::Schedule* schedule : forms.schedules()) {
      ++counts_[schedule->team > 1 ? "scan by work-groups" : "scan by work-items"];
      if (!schedule->tiles.empty()) ++counts_["scan with products"];
    }
    if (forms.changed_by("lower_scans") && forms.schedules().empty()) ++counts_["unrolled scan"];
  }

  /// Each kind of product, each lowering of a scan, and a change by each of `passes`.
  void check(int least, std::vector<std::string_view> passes) {
    passes.insert(passes.end(), {"product", "batched product", "convolution", "input_grad", "weight_grad",
                                 "scan by work-items", "scan by work-groups", "scan with products", "unrolled scan"});
    for (const std::string_view what : passes) {
      INFO(what);
      CHECK(counts_[what] >= least);
    }
  }

 private:
  std::map<std::string_view, int> counts_;
};

/// From KILN_TEST_SEEDS=FIRST-LAST, if it is set: the first seed, and the one after the last.
inline std::optional<std::pair<unsigned, unsigned>> chosen_seeds() {
  const auto setting = detail::environment("KILN_TEST_SEEDS");
  if (!setting) return std::nullopt;
  std::istringstream text(*setting);
  unsigned first = 0, last = 0;
  char dash = 0;
  if (!(text >> first >> dash >> last) || dash != '-' || first > last)
    FAIL("KILN_TEST_SEEDS is FIRST-LAST, as in 1-5000");
  return std::pair{first, last + 1};
}

}  // namespace kiln::test
