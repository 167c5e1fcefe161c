// Plans with their kernels, by the signature of their graph.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "../../compiler/make_plan.hpp"
#include "../device/context.hpp"

namespace kiln::detail {

struct Program {
  Plan plan;  // without its sources
  std::vector<std::shared_ptr<Kernel>> kernels;
};

/// These may take long.
KILN_INLINE Plan timed_plan(const Graph& graph, const Context& context, PlanOptions options);
KILN_INLINE std::shared_ptr<const Program> build_program(Plan plan, Context& context);

/// Forgets the plans used longest ago, so that a program whose shapes never repeat stays bounded.
class PlanCache {
 public:
  /// Null, or good until the next insert().
  KILN_INLINE const std::shared_ptr<const Program>* find(const Digest& digest);
  KILN_INLINE void insert(const Digest& digest, std::shared_ptr<const Program> program);

 private:
  using Entries = std::list<std::pair<Digest, std::shared_ptr<const Program>>>;
  Entries recent_first_;
  std::unordered_map<Digest, Entries::iterator, Digest::Hash> by_digest_;
  size_t weight_ = 0;
};

}  // namespace kiln::detail
