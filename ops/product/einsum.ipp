#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "einsum.hpp"
#include "labelled.hpp"

namespace kiln {

namespace detail::einstein {

inline constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// The labels of the axes that `...` stands for. They broadcast, so an operand takes the last ones.
inline constexpr std::string_view unnamed = "01234567";
static_assert(unnamed.size() == max_rank);

/// Reads the subscripts into labels, and holds them against the operands' shapes.
class Notation {
 public:
  Notation(std::string_view subscripts, const Arrays& arrays) : subscripts_(subscripts), arrays_(arrays) {
    const size_t arrow = subscripts.find("->");
    read_operands(subscripts.substr(0, arrow));
    check_sizes();
    result = arrow == std::string_view::npos ? implied_result() : read_result(subscripts.substr(arrow + 2));
  }

  std::vector<Labelled> operands;
  Labels result;

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    throw ShapeError(formatted("einsum: cannot apply \"{}\" to {}: {}.", subscripts_, shapes_text(arrays_), reason));
  }

  /// The letters of one operand or of the result, with one dot for `...`.
  Labels read(std::string_view text) const {
    Labels labels;
    for (size_t at = 0; at < text.size(); ++at) {
      if (text[at] == ' ') continue;
      if (text[at] == '.') {
        if (text.substr(at, 3) != "...") refuse(formatted("a '.' in \"{}\" is not part of '...'", text));
        if (has(labels, '.')) refuse(formatted("\"{}\" has '...' twice", text));
        at += 2;
      } else if (!has(letters, text[at])) {
        size_t bytes = 1;  // of a character in UTF-8
        while (at + bytes < text.size() && (text[at + bytes] & 0xC0) == 0x80) ++bytes;
        refuse(formatted("'{}' in \"{}\" is not a letter from a to z or A to Z", text.substr(at, bytes), text));
      }
      labels += text[at];
    }
    return labels;
  }

  void read_operands(std::string_view text) {
    const auto count = static_cast<size_t>(std::count(text.begin(), text.end(), ',')) + 1;
    if (count != arrays_.size())
      refuse(formatted("it is for {} operand{}, not {}", count, count == 1 ? "" : "s", arrays_.size()));
    for (const Array& array : arrays_) {
      const std::string_view own = text.substr(0, text.find(','));
      text.remove_prefix(std::min(own.size() + 1, text.size()));
      Labels labels = read(own);
      const bool dots = has(labels, '.');
      const size_t named = labels.size() - (dots ? 1 : 0), rank = array.ndim();
      if (dots ? named > rank : named != rank) {
        refuse(formatted("\"{}\" names {} {}, but {} has {}", own, named, named == 1 ? "axis" : "axes", array.shape(),
                         rank));
      }
      if (dots) labels.replace(labels.find('.'), 1, unnamed.substr(max_rank - (rank - named)));
      written_ += labels;
      operands.push_back({array, labels});
    }
  }

  /// A size of 1 broadcasts between operands, but not along a diagonal.
  void check_sizes() const {
    std::array<const Labelled*, label_count> sized_by{};
    for (const Labelled& operand : operands) {
      const Shape& shape = shape_of(operand.array);
      for (int axis = 0; axis < shape.size(); ++axis) {
        const char label = operand.labels[axis];
        const auto size_in = [&](const Labelled& other) {
          return shape_of(other.array)[static_cast<int>(other.labels.find(label))];
        };
        if (size_in(operand) != shape[axis])
          refuse(formatted("'{}' is both {} and {} in {}", label, size_in(operand), shape[axis], shape));
        if (shape[axis] == 1) continue;
        const Labelled* earlier = std::exchange(sized_by[place_of(label)], &operand);
        if (earlier == nullptr || size_in(*earlier) == shape[axis]) continue;
        refuse(formatted("{} is {} in {}, but {} in {}",
                         has(unnamed, label) ? "an axis of '...'" : formatted("'{}'", label), size_in(*earlier),
                         earlier->array.shape(), shape[axis], shape));
      }
    }
  }

  Labels implied_result() const {
    Labels labels = among(unnamed, written_);
    for (const char letter : letters) {
      if (std::count(written_.begin(), written_.end(), letter) == 1) labels += letter;
    }
    return labels;
  }

  Labels read_result(std::string_view text) const {
    Labels labels = read(text);
    for (const char letter : among(labels, letters)) {
      if (!has(written_, letter)) refuse(formatted("the result's '{}' is in no operand", letter));
      if (labels.find(letter) != labels.rfind(letter)) refuse(formatted("the result has '{}' twice", letter));
    }
    const Labels broadcast = among(unnamed, written_);
    if (has(labels, '.')) return labels.replace(labels.find('.'), 1, broadcast);
    if (!broadcast.empty()) refuse("the result has no '...' for the axes that it stands for in the operands");
    return labels;
  }

  std::string_view subscripts_;
  const Arrays& arrays_;
  Labels written_;  // those of all operands, in a row
};

}  // namespace detail::einstein

KILN_INLINE Array einsum(std::string_view subscripts, const Arrays& operands) {
  const detail::einstein::Notation notation(subscripts, operands);
  return detail::sum_of_products("einsum", notation.operands, notation.result);
}

}  // namespace kiln
