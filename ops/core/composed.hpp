// Lets a composed function skip its work when it is called as it was before (see runtime/eval/expansions.hpp):
//
//   Composed call("softmax", x, axis);
//   if (call.is_known()) return call.again();
//   ...
//   return call.gives(y);
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "../../runtime/eval/expansions.hpp"
#include "array.hpp"

namespace kiln::detail {

class Composed {
 public:
  /// `name` is a literal that no other function uses. The arguments are all that the nodes and their rules depend on.
  template <class... Arguments>
  explicit Composed(const char* name, const Arguments&... arguments) {
    static_assert(1 + ((std::is_scalar_v<Arguments> ? 1 : max_rank + 2) + ...) <= std::tuple_size_v<decltype(words_)>);
    add(name), (add(arguments), ...);
  }
  Composed(const Composed&) = delete;
  Composed& operator=(const Composed&) = delete;

  bool is_known() { return recall_.replay({words_.data(), size_}, {inputs_.data(), count_}, {&result_, 1}); }
  Array again() { return Array(std::move(result_)); }

  Array gives(Array result) {
    if (Node* node = result.detail_node().get(); recall_.is_recording() && node != nullptr)
      recall_.remember({&node, 1});
    return result;
  }

 private:
  void add_word(uint64_t word) { words_[size_++] = word; }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T number) {
    add_word(static_cast<uint64_t>(number));
  }
  void add(double number) { add_word(std::bit_cast<uint64_t>(number)); }
  void add(const char* literal) { add_word(reinterpret_cast<uintptr_t>(literal)); }
  void add(const Shape& shape) { add_list({shape.begin(), shape.end()}, false); }
  void add(const Axes& axes) { add_list(axes.detail_named(), axes.all()); }
  void add(std::span<const Array* const> operands) {  // up to three
    add(operands.size());
    for (const Array* operand : operands) add(*operand);
  }
  template <class T>
  void add(const std::optional<T>& given) {
    add(given.has_value());
    if (given) add(*given);
  }

  void add_list(std::span<const int64_t> numbers, bool flag) {
    add_word(numbers.size() << 1 | (flag ? 1U : 0U));
    for (const int64_t number : numbers) add(number);
  }

  /// An array is its place among the distinct ones, and the words beyond those places start other things.
  void add(const Array& array) {
    if (Node* node = array.detail_node().get()) {
      size_t place = 0;
      while (place < count_ && inputs_[place] != node) ++place;
      if (place == count_) inputs_[count_++] = node;
      return add_word(place);
    }
    const auto& weak = array.detail_weak();
    add_word(inputs_.size() + (weak ? 1 + static_cast<uint64_t>(weak->dtype) : 0));
    if (weak) add_word(weak->bits), add(weak->imaginary);
  }

  std::array<uint64_t, 48> words_;
  std::array<Node*, 12> inputs_;
  size_t size_ = 0, count_ = 0;
  Recall recall_;
  NodeRef result_;
};

}  // namespace kiln::detail
