// Loads and stores for the few positions that a work-item handles at once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "../form/cpu_vectors.hpp"
#include "writer.hpp"

namespace kiln::detail {

struct Coordinate {
  std::string name;
  Size extent;
};

/// The lanes lie `step` apart along the last coordinate.
struct Lanes {
  std::vector<Coordinate> at;  // of the first lane, row-major
  int width = 1;
  int step = 1;
  std::string
      room{};  // how far the last coordinate may go from here; empty if far enough. Lanes beyond repeat the first
  bool streams = false;  // a CPU goes on through memory from here, so what lies ahead is worth fetching
  bool aligned = true;   // where `step` is 1, the first lane is at a multiple of `width`
};

/// The most adjacent positions, a power of two up to `limit`, that reach one element or one aligned vector from any
/// multiple of their number. The end of a contiguous access is the caller's concern.
KILN_INLINE Size widest_vector(const Graph& graph, const Access& access, int limit);

/// Valid within one block of the kernel's text, where it declares each address once.
class LaneMemory {
 public:
  LaneMemory(Writer& out, Lanes lanes) : out_(out), lanes_(std::move(lanes)) {}

  // Values are in their stored types.
  KILN_INLINE std::string load(const Access& access);
  KILN_INLINE std::string gather(const Access& access, const std::string& positions);
  KILN_INLINE void store(const Access& access, const std::string& value);

  /// The elements of a contiguous access, from the position `first` on.
  KILN_INLINE std::string run(const Access& access, const std::string& first);

  /// Where positions fall into runs of `length`: whether all lanes lie in one, and whether in at most two.
  KILN_INLINE bool in_one_run(Size length) const;
  KILN_INLINE bool in_two_runs(Size length) const;

  /// For lanes in two such runs, in each of which a position counts up: all of them, from the first and the last.
  KILN_INLINE std::string between(const std::string& ends, Size length);

  const Lanes& lanes() const { return lanes_; }

  /// Where the lanes stream, asks for what a load or store will reach a little later, without making it.
  KILN_INLINE void anticipate(const Access& access, bool written);

  /// By how many elements the first lane of a store lies past the start of an aligned vector.
  KILN_INLINE std::string misalignment(const Access& access);

  /// What `layout` gives for each lane.
  KILN_INLINE std::string iota(const Layout& layout);

  /// Which lanes are real, as a boolean; empty if all are.
  KILN_INLINE std::string real_lanes() const;

 private:
  struct Address {
    enum class Form : uint8_t { one, adjacent, strided, scattered };
    Form form;
    std::string index;  // without the layout's offset; a vector if scattered
    Size stride = 1;    // between strided lanes, which only a CPU has
  };

  KILN_INLINE Address address(Layout layout, Size rows);
  KILN_INLINE bool is_aligned(const Access& access) const;
  KILN_INLINE std::string term(const Layout& layout, std::string position, int width);
  KILN_INLINE std::string two_runs(const Layout& layout, const std::string& position);
  KILN_INLINE std::string declared(std::string_view stem, const std::string& expression, int width);
  KILN_INLINE std::string lane_offsets(const std::string& type) const;
  KILN_INLINE std::string real_offsets();
  KILN_INLINE void fetch_ahead(const Storage& storage, const std::string& pointer, const std::string& index);
  KILN_INLINE CpuVectors vectors(const Storage& storage, DType dtype);
  KILN_INLINE std::string mover(std::string_view name, const Storage& storage, DType dtype);
  KILN_INLINE std::string gathered(const Storage& storage, DType dtype, const std::string& pointer,
                                   const std::string& index);

  Writer& out_;
  Lanes lanes_;
  std::map<std::string, std::string> declared_;  // names, by expression
};

}  // namespace kiln::detail
