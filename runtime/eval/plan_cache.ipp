#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "../profile/counters.hpp"
#include "../profile/stage.hpp"
#include "plan_cache.hpp"
#include "planning.hpp"

namespace kiln::detail {

namespace plan_caching {

// A family whose plans each serve few sizes is not searched for long. A large model's sequence lengths need some
// hundred plans, for their tiles and alignments, and may come in any order.
inline constexpr size_t most_plans = 256;

/// Roughly.
inline size_t bytes_of(const Program& program) {
  const Plan& plan = program.plan;
  return 520 * (plan.commands.size() + 7) + 8 * plan.lineage->edges.size() + (plan.tape ? plan.tape->weight() : 0) +
         (program.joining ? program.joining->text_bytes : 0);
}

}  // namespace plan_caching

KILN_INLINE Plan timed_plan(const Graph& graph, const Target& target, PlanOptions options) {
  ++counters().plans;
  std::optional<StageTimer> timer(std::in_place, Stage::fuse);
  return watched_plan(graph, target, options, [&](std::string_view pass) {
    if (pass == "emit") timer.emplace(Stage::emit);
  });
}

KILN_INLINE std::shared_ptr<const Program> build_program(Plan plan, Context& context) {
  Program program{std::move(plan), {}};
  std::vector<KernelSource> sources = std::exchange(program.plan.sources, {});
  program.kernels = context.kernels(sources);
  for (size_t k = 0; k < sources.size(); ++k) {
    if (sources[k].group_size == 1 || sources[k].kind == "custom") continue;  // whose groups are the user's choice
    const int largest = context.largest_group(*program.kernels[k]);
    if (largest < sources[k].group_size)
      program.smaller_groups = std::min(largest, program.smaller_groups.value_or(largest));
  }
  if (may_join(program.plan, context.target()))
    program.joining = std::make_unique<Joining>(std::move(sources), context.target());
  return std::make_shared<const Program>(std::move(program));
}

KILN_INLINE const SizedProgram* PlanCache::find_in_family(const Digest& digest, const Outline& outline) {
  Family* const family = families_.find(outline.structure);
  if (family == nullptr) return nullptr;
  const auto serves = [&](const Digest& planned) {
    const SizedProgram* sized = programs_.find(planned);
    if (sized == nullptr || !sized->program->plan.tape ||
        !sized->program->plan.tape->play(outline.numbers, found_.sizes))
      return false;
    found_.program = sized->program;
    return true;
  };
  const auto plan = std::ranges::find_if(family->plans, serves);
  if (plan == family->plans.end()) return nullptr;
  std::rotate(family->plans.begin(), plan, plan + 1);
  family->served = outline.numbers;
  if (std::ranges::find(family->lately, digest) != family->lately.end())  // and it keeps the program from being freed
    return &programs_.insert(digest, found_, plan_caching::bytes_of(*found_.program));
  family->lately[family->turn++ % family->lately.size()] = digest;
  return &found_;
}

KILN_INLINE std::optional<Lifting> PlanCache::lifting_for(const Digest& structure) {
  const Family* const family = families_.find(structure);
  if (family == nullptr) return std::nullopt;
  return Lifting({family->served, family->planned[0], family->planned[1]});
}

// A size that grows leaves its first plans soon, and stays with the later ones. The factor keeps the compiles few where
// a family has hundreds of plans.
KILN_INLINE size_t PlanCache::claim_join(const Digest& structure, size_t launches) {
  Family* const family = families_.find(structure);
  if (family == nullptr) return Joining::repaying_launches;
  const size_t needed = family->launches_to_join;
  if (launches >= needed) family->launches_to_join = std::max(4 * launches, Joining::lasting_launches);
  return needed;
}

KILN_INLINE void PlanCache::insert(const Digest& digest, const Outline* outline,
                                   std::shared_ptr<const Program> program) {
  const Plan& plan = program->plan;
  if (outline != nullptr) {
    Family& family = families_.insert(outline->structure, {}, 1024 + 3 * sizeof(int64_t) * outline->numbers.size());
    family.planned[1] = std::exchange(family.planned[0], outline->numbers);
    if (plan.tape) family.plans.insert(family.plans.begin(), digest);
    family.plans.resize(std::min(family.plans.size(), plan_caching::most_plans));
  }
  const size_t bytes = plan_caching::bytes_of(*program);
  std::vector<int64_t> sizes = plan.tape ? plan.tape->first_values() : std::vector<int64_t>();
  programs_.insert(digest, {std::move(program), std::move(sizes)}, bytes);
}

}  // namespace kiln::detail
