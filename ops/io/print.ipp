#pragma once

#include <algorithm>
#include <ostream>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/numbers.hpp"
#include "print.hpp"

namespace kiln {

namespace detail::printing {

inline constexpr int64_t shown_whole = 1000, edge = 3;

class Printer {
 public:
  Printer(const Array& array, std::string_view spec) : shape_(array.shape()), shortened_(array.size() > shown_whole) {
    // Only the ends are computed and read.
    Array shown = array;
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (!is_cut(axis)) continue;
      Layout ends;
      Shape sizes = shown.shape();
      const int64_t stride = dense_strides(sizes)[axis], size = std::exchange(sizes[axis], 2 * edge);
      for (const Layout::Axis part : {Layout::Axis{shown.size() / (size * stride), size * stride},
                                      {2, (size - edge) * stride},
                                      {edge * stride, 1}}) {
        ends.append(part);
      }
      shown = view(shown, sizes, ends);
    }
    const std::string format = formatted("{{:{}}}", spec);
    const auto& weak = array.detail_weak();
    const bool whole = weak && (is_complex(weak->dtype) || fit_of(*weak, array.dtype()) == Fit::out_of_range);
    switch (whole ? weak->dtype : array.dtype()) {
      case complex64: add_complex_words<float>(shown, format); break;
      case complex128: add_complex_words<double>(shown, format); break;
      case boolean: add_words<bool>(shown, format); break;
      case u64: add_words<uint64_t>(shown, format); break;
      case f64: add_words<double>(shown, format); break;
      case f32: add_words<float>(shown, format); break;
      case f16:
      case bf16: add_words<float>(shown, spec.empty() ? "{:.5g}" : format); break;
      default: add_words<int64_t>(shown, format);
    }
  }

  std::string text() && {
    if (words_.empty()) return formatted("[] of shape {}", to_string(shape_));
    write(0);
    return std::move(text_);
  }

 private:
  bool is_cut(int axis) const { return shortened_ && shape_[axis] > 2 * edge; }

  template <class T>
  void add_words(const Array& shown, const std::string& format) {
    for (const T value : shown.to_vector<T>()) add_word(fmt::format(fmt::runtime(format), value));
  }

  /// As NumPy's, such as 1-2j.
  template <class T>
  void add_complex_words(const Array& shown, const std::string& format) {
    std::vector<T> parts(2 * start_read(shown));
    read("print", shown, complex_of(dtype_of<T>), parts.data());
    for (size_t k = 0; k < parts.size(); k += 2) {
      std::string imaginary = fmt::format(fmt::runtime(format), parts[k + 1]);
      imaginary.erase(0, imaginary.find_first_not_of(" +"));
      add_word(fmt::format(fmt::runtime(format), parts[k]) + (imaginary.starts_with('-') ? "" : "+") + imaginary + 'j');
    }
  }

  void add_word(std::string word) {
    if (shape_.size() > 1) width_ = std::max(width_, word.size());
    words_.push_back(std::move(word));
  }

  void write(int axis) {
    if (axis == shape_.size()) {
      text_ += formatted("{:>{}}", words_[next_++], width_);
      return;
    }
    const int inner_axes = shape_.size() - 1 - axis;
    const std::string separator =
        inner_axes == 0 ? ", " : "," + std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
    text_ += '[';
    for (int64_t k = 0; k < (is_cut(axis) ? 2 * edge : shape_[axis]); ++k) {
      if (k > 0) text_ += separator;
      if (k == edge && is_cut(axis)) text_ += "..." + separator;
      write(axis + 1);
    }
    text_ += ']';
  }

  Shape shape_;
  bool shortened_;
  std::vector<std::string> words_;
  size_t width_ = 0, next_ = 0;
  std::string text_;
};

}  // namespace detail::printing

KILN_INLINE std::string to_string(const Array& array) { return detail::printing::Printer(array, "").text(); }

KILN_INLINE std::ostream& operator<<(std::ostream& out, const Array& array) { return out << to_string(array); }

}  // namespace kiln

KILN_INLINE fmt::format_context::iterator fmt::formatter<kiln::Array>::format(const kiln::Array& array,
                                                                              format_context& context) const {
  return fmt::format_to(context.out(), "{}", kiln::detail::printing::Printer(array, spec).text());
}
