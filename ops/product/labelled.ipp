#pragma once

#include <algorithm>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "../elementwise/range.hpp"
#include "../reduce/reductions.hpp"
#include "labelled.hpp"
#include "matmul.hpp"
#include "pairing.hpp"

namespace kiln::detail {

namespace labelling {

/// Its labels are distinct, and none has size 1. There may be more of them than an array has axes, so they describe
/// the elements in row-major order, whatever the array's shape.
using Term = Labelled;

/// How the labels that a product keeps are dealt to the axes of a matmul.
struct Matrices {
  Labels batch, rows, columns;
};

inline constexpr size_t most_batch_axes = max_rank - 2;

inline Array times(const Array& a, const Array& b) { return widened(a) * widened(b); }

/// A diagonal for each repeated label. An axis of size 1 is dropped, which is all that broadcasting it takes.
inline Term term_of(const Array& array, const Labels& labels) {
  const Shape& from = shape_of(array);
  const Strides dense = dense_strides(from);
  Labels distinct;
  Shape shape;
  Strides strides{};
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    if (!has(distinct, labels[axis])) {
      distinct += labels[axis];
      shape.push_back(from[axis]);
    }
    strides[distinct.find(labels[axis])] += dense[axis];
  }
  return {view(array, shape, strides), distinct};
}

/// Takes from the end of `labels` the longest run that lies so in `term` too, and of which `other` has none.
inline Labels take_run(Labels& labels, const Term& term, const Term& other) {
  Labels run;
  while (!labels.empty() && !has(other.labels, labels.back()) &&
         term.labels.find(labels.back() + run) != Labels::npos) {
    run.insert(run.begin(), labels.back());
    labels.pop_back();
  }
  return run;
}

/// The labels of `result`, and of all terms but two.
inline Labels needed_beside(const std::vector<Term>& terms, Pairing pair, Labels result) {
  for (size_t k = 0; k < terms.size(); ++k) {
    if (k != pair.first && k != pair.second) result += terms[k].labels;
  }
  return result;
}

class Algebra {
 public:
  Algebra(std::string_view op, const LabelSizes& sizes) : op_(op), sizes_(sizes) {}

  /// Of one term or more, with its elements in the order of `result`. With `unrounded`, as matrix_product().
  Array product(std::vector<Term> terms, const Labels& result, bool unrounded) const {
    std::vector<Labels> operands;
    for (size_t k = 0; k < terms.size(); ++k) {
      terms[k] = summed(terms[k], needed_beside(terms, {k, k}, result));
      operands.push_back(terms[k].labels);
    }
    for (const Pairing pair : cheap_pairings(operands, result, sizes_)) {
      Term &a = terms[pair.first], &b = terms[pair.second];
      if (a.array.size() < b.array.size()) std::swap(a, b);
      const Labels both = a.labels + outside(b.labels, a.labels);
      const bool last = terms.size() == 2;
      const Labels kept = last ? among(result, both) : among(both, needed_beside(terms, pair, result));
      a = multiplied(a, b, kept, unrounded || !last);
      terms.erase(terms.begin() + static_cast<ptrdiff_t>(pair.second));
    }
    return grouped(terms[0], {result});
  }

 private:
  int64_t size(std::string_view labels) const {
    int64_t count = 1;
    for (const char label : labels) {
      if (sizes_[place_of(label)] > max_elements / count)
        throw ShapeError(formatted("{}: a product on the way is past the limit of 2^56 elements.", op_));
      count *= sizes_[place_of(label)];
    }
    return count;
  }

  /// One view, unless that needs more axes than a layout has. Then labels first move to the end one by one, where
  /// they merge.
  Term reordered(Term term, const Labels& order) const {
    for (size_t moved = 0; term.labels != order; ++moved) {
      Layout layout;
      bool fits = true;
      for (const char label : order)
        fits &= layout.append({sizes_[place_of(label)], size(term.labels.substr(term.labels.find(label) + 1))});
      if (fits) return {view(term.array, {layout.size()}, layout), order};
      term = reordered(term, outside(term.labels, order.substr(moved, 1)) + order[moved]);
    }
    return term;
  }

  /// With an axis for each group, made of those of its labels that the term has.
  Array grouped(const Term& term, const std::vector<Labels>& groups) const {
    Labels order;
    Shape shape;
    for (const Labels& group : groups) {
      const Labels own = among(group, term.labels);
      order += own;
      shape.push_back(size(own));
    }
    return reshaped(reordered(term, order).array, shape);
  }

  Term summed(const Term& term, const Labels& kept) const {
    const Labels lost = outside(term.labels, kept);
    if (lost.empty()) return term;
    const Labels inner = term.labels.substr(term.labels.find(lost.back()) + 1);
    const Labels outer = outside(term.labels, lost + inner);
    const Array lines = widened(grouped(term, {outer, lost, inner}));
    return {astype(sum(lines, 1), lines.dtype()), outer + inner};
  }

  /// Rows and columns that are runs in their operands and in the result need no copy of either. The labels that they
  /// leave over join the batch, and broadcast the other operand, whose gradient is then made at that size. So where
  /// that is much more than the copies, each operand's own labels are all gathered.
  Matrices matrices(const Term& a, const Term& b, const Labels& kept, const Labels& lost) const {
    Matrices runs{kept, {}, {}};
    runs.columns = take_run(runs.batch, b, a);
    runs.rows = take_run(runs.batch, a, b);
    const int64_t copies = a.array.size() + b.array.size() + size(kept);
    const int64_t lines = size(runs.batch) * (size(runs.rows) + size(runs.columns));
    if (runs.batch.size() <= most_batch_axes && lines <= 2 * copies / size(lost)) return runs;
    return {among(among(kept, a.labels), b.labels), outside(a.labels, b.labels), outside(b.labels, a.labels)};
  }

  /// The result has the labels `kept`, and in that order if it costs nothing. Those that it loses are in both terms,
  /// and are counted as they lie in `larger`.
  Term multiplied(const Term& larger, const Term& smaller, const Labels& kept, bool unrounded) const {
    const Labels lost = outside(larger.labels, kept), own = outside(kept, among(larger.labels, smaller.labels));
    // Dot products would leave a matmul's tiles empty, and a reduction also fuses with what makes its operands.
    if (own.empty()) {
      const Labels& order = larger.labels;
      return summed({times(grouped(larger, {order}), grouped(smaller, {order})), order}, kept);
    }
    const bool turned = has(larger.labels, own.back());
    const Term &a = turned ? smaller : larger, &b = turned ? larger : smaller;
    const auto [batch, rows, columns] = matrices(a, b, kept, lost);
    const Array x = batched(a, batch, rows, lost), y = batched(b, batch, lost, columns);
    return {lost.empty() ? times(x, y) : matrix_product(x, y, unrounded), batch + rows + columns};
  }

  /// Each label of the batch has an axis, and so a stride, of its own while there is room.
  Array batched(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) const {
    std::vector<Labels> groups(std::min(batch.size(), most_batch_axes));
    for (size_t k = 0; k < batch.size(); ++k) groups[std::min(k, most_batch_axes - 1)] += batch[k];
    groups.push_back(rows);
    groups.push_back(columns);
    return grouped(term, groups);
  }

  std::string_view op_;
  const LabelSizes& sizes_;
};

}  // namespace labelling

KILN_INLINE Array sum_of_products(std::string_view op, const std::vector<Labelled>& operands, const Labels& result) {
  using namespace labelling;
  Arrays arrays;
  std::vector<const Array*> pointers;
  LabelSizes sizes;
  sizes.fill(1);
  for (const auto& [array, labels] : operands) {
    arrays.push_back(array);
    pointers.push_back(&array);
    for (int axis = 0; axis < array.ndim(); ++axis) {
      if (shape_of(array)[axis] != 1) sizes[place_of(labels[axis])] = shape_of(array)[axis];
    }
  }
  if (result.size() > max_rank) {
    throw ShapeError(formatted("{}: the result for {} would have {} axes, but an array has at most {}.", op,
                               shapes_text(arrays), result.size(), max_rank));
  }
  Shape shape;
  for (const char label : result) shape.push_back(sizes[place_of(label)]);
  check_shape(op, shape);
  const DType dtype = common_dtype(op, pointers);

  // Single numbers come last, where they fuse with the last product. In an operand they would have it stored.
  std::vector<Term> terms;
  Arrays factors;
  for (const auto& [array, labels] : operands) {
    if (array.size() == 0) return scalar(0, dtype, shape, &array);
    if (array.detail_weak()) {
      factors.push_back(array);
      continue;
    }
    const Term term = term_of(astype(array, working_dtype(array, array, dtype)), labels);
    if (term.labels.empty()) {
      factors.push_back(term.array);
    } else {
      terms.push_back(term);
    }
  }
  Array total = terms.empty() ? astype(1, dtype) : Algebra(op, sizes).product(terms, result, !factors.empty());
  for (const Array& factor : factors) {
    const Array so_far = widened(total), next = widened(factor);
    total = apply(Op::multiply, {&so_far, &next}, op);
  }
  return reshaped(astype(total, dtype), shape);
}

KILN_INLINE std::string shapes_text(const Arrays& arrays) {
  std::string text = arrays.empty() ? "nothing" : "";
  for (size_t k = 0; k < arrays.size(); ++k)
    text += (k == 0 ? "" : k + 1 < arrays.size() ? ", " : " and ") + to_string(arrays[k].shape());
  return text;
}

}  // namespace kiln::detail
