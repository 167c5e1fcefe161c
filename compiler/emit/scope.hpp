// A section's instructions within one block of a kernel's text. Each is written when it is first asked for.
#pragma once

#include <string>
#include <vector>

#include "arithmetic.hpp"
#include "lanes.hpp"

namespace kiln::detail {

class Scope {
 public:
  /// `suffix` sets its names apart from those of another in the same block.
  Scope(Writer& out, const Section& section, const Lanes& lanes, std::string_view suffix = {})
      : out_(out),
        section_(section),
        memory_(out, lanes),
        arithmetic_(out, lanes.width),
        width_(lanes.width),
        suffix_(suffix),
        results_(section.code.size()) {}

  /// The register that holds an instruction's result.
  KILN_INLINE std::string value(int id);

  /// An instruction's result in its stored type.
  KILN_INLINE std::string stored(int id);

  /// Gives an instruction a result from elsewhere.
  void bind(int id, std::string name) { results_[id] = {.value = std::move(name), .bound = true}; }

  /// Gives a load its result from elsewhere, still in its stored type.
  KILN_INLINE void bind_stored(int id, const std::string& expression);

  /// Gives the section's product its result, which is not yet rounded to its dtype.
  KILN_INLINE void bind_product(const std::string& sum);

  /// Writes these stores, where `condition` holds. Every load comes first, so the kernel may work in place.
  KILN_INLINE void store(const std::vector<int>& stores, const std::string& condition = {});
  KILN_INLINE void store_all();

  /// Writes all of the section's loads from memory, or as many as a GPU should have in flight.
  KILN_INLINE void load_all();

  LaneMemory& memory() { return memory_; }

 private:
  /// The names of an instruction's result, each empty until it is declared.
  struct Result {
    std::string value{};
    std::string bits{};  // in its stored type, where halves go in pairs
    bool bound = false;  // from elsewhere, so it cannot be computed again
  };

  KILN_INLINE std::vector<Register> operands(const Instruction& instruction);
  KILN_INLINE std::string expression(const Instruction& instruction);

  KILN_INLINE std::string stored_expression(const Instruction& instruction);
  KILN_INLINE std::string declare_bits(int id, const std::string& expression);
  KILN_INLINE bool is_made_in_pairs(const Instruction& instruction) const;

  /// Where the positions of a gather count up along runs, only the ends of the lanes are computed and checked.
  KILN_INLINE std::string gathered(const Instruction& gather);
  KILN_INLINE std::string position_in(int width, int step, int id);

  Writer& out_;
  const Section& section_;
  LaneMemory memory_;
  Arithmetic arithmetic_;
  int width_;
  std::string_view suffix_;
  std::vector<Result> results_;
};

/// Whether the instruction's layout is over positions of the section, to read or to write memory.
inline bool moves_memory(const Instruction& instruction) {
  return instruction.code == Instruction::Code::load || instruction.code == Instruction::Code::store;
}

KILN_INLINE bool needs_wide_positions(const Graph& graph, const Section& section);

/// The widest GPU vector, of at most `limit` lanes, that suits each of the section's accesses of `positions` positions.
KILN_INLINE Size aligned_width(const Graph& graph, const Section& section, Size positions, int limit);

/// The lanes of a CPU's vector, for loops over `run` positions each. A step of a long function, or of a fold along a
/// row, waits for the last. So a section that has one takes two registers at a time, unless that leaves many short runs
/// with a longer ragged end.
KILN_INLINE int cpu_width(const Section& section, const Target& target, Size run);

/// Whether a CPU should fetch ahead. What its cores' own caches hold, that only slows down.
KILN_INLINE bool outgrows_cache(const Section& section);

/// The positions of one of a CPU's work-groups, a multiple of 64. Short work has only one.
KILN_INLINE Size cpu_share(const Section& section, const Target& target);

}  // namespace kiln::detail
