#pragma once

#include <optional>

#include "../profile/stage.hpp"
#include "plan_cache.hpp"
#include "planning.hpp"

namespace kiln::detail {

namespace plan_caching {

// About 30 MB, in units of one command.
inline constexpr size_t max_weight = size_t{1} << 16;

inline size_t weight_of(const Program& program) {
  return program.plan.commands.size() + program.plan.lineage->edges.size() / 64 + 7;
}

}  // namespace plan_caching

KILN_INLINE Plan timed_plan(const Graph& graph, const Context& context, PlanOptions options) {
  std::optional<StageTimer> timer(std::in_place, Stage::fuse);
  return watched_plan(graph, context.target(), options, [&](std::string_view pass) {
    if (pass == "emit") timer.emplace(Stage::emit);
  });
}

KILN_INLINE std::shared_ptr<const Program> build_program(Plan plan, Context& context) {
  Program program{std::move(plan), {}};
  program.kernels = context.kernels(std::exchange(program.plan.sources, {}));
  return std::make_shared<const Program>(std::move(program));
}

KILN_INLINE const std::shared_ptr<const Program>* PlanCache::find(const Digest& digest) {
  const auto found = by_digest_.find(digest);
  if (found == by_digest_.end()) return nullptr;
  recent_first_.splice(recent_first_.begin(), recent_first_, found->second);
  return &found->second->second;
}

KILN_INLINE void PlanCache::insert(const Digest& digest, std::shared_ptr<const Program> program) {
  if (by_digest_.contains(digest)) return;
  while (weight_ > plan_caching::max_weight) {
    weight_ -= plan_caching::weight_of(*recent_first_.back().second);
    by_digest_.erase(recent_first_.back().first);
    recent_first_.pop_back();
  }
  weight_ += plan_caching::weight_of(*program);
  recent_first_.emplace_front(digest, std::move(program));
  by_digest_.emplace(digest, recent_first_.begin());
}

}  // namespace kiln::detail
