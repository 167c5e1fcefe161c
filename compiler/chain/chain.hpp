// A chain of products: one kernel that goes over a matrix too large to be worth storing, a tile at a time.
//
//   sources                  code                        sinks
//   s = a . b^T   ------>   element-wise, with   ------>  a fold along each row, or
//   (few terms)             masks and biases              a product with a narrow matrix, or
//                                                         a sum over batches
//
// A work-group keeps some rows, and sweeps along the columns. A sweep down the program's columns is the same chain with
// its operands exchanged, so "row" and "column" here are the sweep's.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "../fuse/section.hpp"

namespace kiln::detail {

struct Extent {
  Size batches = 1, rows = 1, columns = 1;

  Size elements() const { return batches * rows * columns; }
  Extent turned() const { return {batches, columns, rows}; }
  bool operator==(const Extent&) const = default;

  /// Reads the matrices column by column.
  Layout by_columns() const { return strided(rows * columns, 1, columns); }

  /// Over [batches, columns, rows], as all of a chain's layouts are: a vector's lanes are rows.
  KILN_INLINE Layout strided(Size batch, Size column, Size row) const;
};

/// How a chain's kernel shares out a tile.
struct ChainTile {
  enum class Unit : uint8_t { portable, mma, wgmma };
  Unit unit;
  int rows, columns;
  int team;             // the work-items that share a row
  int own_rows, width;  // each has so many vectors of so many rows
  int resident = 1;     // the work-groups that are meant to fit a compute unit together

  bool on_tensor_cores() const { return unit != Unit::portable; }
  int threads() const { return rows / (own_rows * width) * team; }
};

/// How far a chain may stray from the unfused program's steps. Each allows what those before it do.
enum class Liberty : uint8_t {
  none,
  approximate,  // it may multiply by reciprocals, and use the hardware's own functions on tensor cores
  reassociate,  // one element may get other bits in one tile or sweep than in another
};

struct Chain {
  /// A batch of narrow matrices, with a line for each row or for each column.
  struct Operand {
    Access batch;  // of each matrix's first element
    Size line_stride, term_stride;
    int terms;
    DType dtype;
    bool aligned;  // each line is adjacent pieces of 16 bytes
    bool operator==(const Operand&) const = default;
  };

  /// `step` is a product instruction with no operand.
  struct Source {
    int step, row_operand, column_operand;
  };

  /// `total` is a reduce instruction or, with a `factor`, a product instruction. Its operand is the term.
  struct Sink {
    int total;
    int factor = -1;        // a column operand
    bool rescaled = false;  // its terms are in proportion to exp(-shift)
    int scale = -1;         // of a row's finished total, if it is rescaled
    int store = -1;
  };

  /// What the masks make of whole tiles. A small kernel finds that out beforehand.
  struct Survey {
    /// A boolean is `truth`, or a float is 0.
    struct Assumption {
      int step;
      bool truth;
    };
    std::vector<Instruction> code;  // the chain's, and then more
    int dead = -1;                  // where this holds, an element adds nothing to any sink
    int open = -1;                  // where this holds, so do the assumptions
    std::vector<Assumption> assumptions{};
    Size period = 1, repeats = 1;  // batch b has the masks of number b % period / repeats
  };

  /// What the code comes to in a tile that is open, and within the edges.
  struct Shortcut {
    std::vector<Instruction> code;  // the chain's, and then more
    std::vector<int> terms{};       // by sink
    bool gambles = false;           // it holds only if no total comes out as NaN
  };

  /// A sum over batches is its chain's only sink. The batches are [parts, turns, kept], and each turn is a launch that
  /// adds its matrices to the result, [parts, kept].
  struct Turns {
    Size count, kept;
  };

  Extent extent;
  bool turned = false;  // its rows are the program's columns
  Liberty liberty = Liberty::none;
  std::vector<Instruction> code{};  // an Access names an input of the chain, or for a store a result
  std::vector<Operand> row_operands{}, column_operands{};
  std::vector<Source> sources{};
  std::vector<Sink> sinks{};

  /// Sums of exp(x - max(x)) need no sweep for the maximum first. They are taken against this step, which follows the
  /// maximum so far, and shrink when it moves: Milakov and Gimelshein's online softmax. Sink 0 is then that maximum.
  std::optional<int> shift{};

  std::optional<Turns> turns{};
  std::optional<Survey> survey{};
  Shortcut shortcut{};
  ChainTile tile{};

  int term_of(const Sink& sink) const { return code[sink.total].operands[0]; }
  Size launches() const { return turns ? turns->count : Size(1); }
  Size batches_of_a_launch() const { return turns ? extent.batches / turns->count : extent.batches; }
  Size jobs(const ChainTile& with) const { return batches_of_a_launch() * ceil_div(extent.rows, with.rows); }
};

/// A layout of a chain, as the sum of a map of each coordinate. That of the batch holds the offset.
struct Coordinates {
  Layout batch, column, row;
};
KILN_INLINE std::optional<Coordinates> coordinates_of(const Layout& layout, const Extent& extent);

/// What a step follows from.
struct Reach {
  bool rows = false, columns = false, memory = false, products = false;

  bool everywhere() const { return rows && columns; }
};
KILN_INLINE Reach reach_of(const Instruction& step, const std::vector<Reach>& earlier, const Extent& extent);
KILN_INLINE std::vector<Reach> reaches_of(const std::vector<Instruction>& code, const Extent& extent);

/// By step, whether one of `roots` needs it, without looking behind those that are `given`.
KILN_INLINE std::vector<bool> cone_of(const std::vector<Instruction>& code, const std::vector<int>& roots,
                                      const std::vector<int>& given = {});

/// A step of the code or of its shortcut that is read from memory for a row or for a column alone, and so is worth
/// keeping at hand.
struct Held {
  int step;
  bool by_column;
  bool operator==(const Held&) const = default;
};
KILN_INLINE std::vector<Held> held_by(const Chain& chain);

}  // namespace kiln::detail
