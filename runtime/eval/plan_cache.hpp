// Plans with their kernels. A graph finds its plan by its signature or, failing that, among those of its family whose
// guards it passes. The first plan of a family is for its own numbers; later ones have variables for those that
// changed.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "../../compiler/make_plan.hpp"
#include "../device/context.hpp"
#include "joining.hpp"
#include "recent.hpp"
#include "walk.hpp"

namespace kiln::detail {

struct Program {
  Plan plan;  // without its sources
  std::vector<std::shared_ptr<Kernel>> kernels;
  std::optional<int> smaller_groups{};  // if the driver cannot run some kernel in its work-groups, the size that it can
  std::unique_ptr<Joining> joining{};   // if its launches may be worth joining
};

/// A program for one graph.
struct SizedProgram {
  std::shared_ptr<const Program> program;
  std::vector<int64_t> sizes;  // the values of its plan's formulas
};

/// These may take long.
KILN_INLINE Plan timed_plan(const Graph& graph, const Target& target, PlanOptions options);
KILN_INLINE std::shared_ptr<const Program> build_program(Plan plan, Context& context);

/// What it gives is good until its next call.
class PlanCache {
 public:
  const SizedProgram* find(const Digest& digest) { return programs_.find(digest); }
  KILN_INLINE const SizedProgram* find_in_family(const Digest& digest, const Outline& outline);

  /// For planning a graph of this structure, unless it is the first.
  KILN_INLINE std::optional<Lifting> lifting_for(const Digest& structure);

  /// The launches that a plan of this structure needs for a joined kernel to be compiled. If it has had them, the next
  /// plan will need more.
  KILN_INLINE size_t claim_join(const Digest& structure, size_t launches);

  /// A plan that has no outline serves no other graph.
  KILN_INLINE void insert(const Digest& digest, const Outline* outline, std::shared_ptr<const Program> program);

 private:
  struct Family {
    std::vector<Digest> plans;                    // those of the graphs that they were made for, the last used first
    std::array<std::vector<int64_t>, 2> planned;  // the numbers of the last such graphs
    std::vector<int64_t> served;                  // and of the last that found a plan here
    std::array<Digest, 8> lately{};               // the digests of those. One that comes again is entered by itself
    size_t turn = 0;                              // among those
    size_t launches_to_join = 0;                  // see claim_join()
  };

  Recent<SizedProgram> programs_{30 << 20};
  Recent<Family> families_{30 << 20};
  SizedProgram found_;
};

}  // namespace kiln::detail
