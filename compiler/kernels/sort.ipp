#pragma once

#include "../base/format.hpp"
#include "select.hpp"
#include "sort.hpp"

namespace kiln::detail {
namespace sorting {

/// Elements are read as unsigned bits, so sorting needs no arithmetic of their own type.
inline DType bits_of(DType dtype) { return integer_of(size_of(dtype), false); }

/// OpenCL C that turns the bits `x` into an unsigned key of the same width and order.
inline std::string ordered_key(DType dtype) {
  const uint64_t sign = uint64_t{1} << (8 * size_of(dtype) - 1);
  const auto word = [&](uint64_t bits) { return formatted("{:#x}{}", bits, size_of(dtype) == 8 ? "UL" : "U"); };
  if (is_signed_integer(dtype)) return formatted("((x) ^ {})", word(sign));
  if (!is_float(dtype)) return "(x)";
  const int fraction_bits = dtype == f16 ? 10 : dtype == bf16 ? 7 : dtype == f32 ? 23 : 52;
  const uint64_t infinity = sign - (uint64_t{1} << fraction_bits);
  return formatted("(((x) & {1}) > {2} ? {3} : (x) > {0} ? {0} - ((x) & {1}) : (x) | {0})", word(sign), word(sign - 1),
                   word(infinity), word(sign | (sign - 1)));
}

class Argsort final : public Routine {
 public:
  explicit Argsort(Order order) : order_(order) {}

  std::string key() const override { return order_ == Order::ascending ? "argsort" : "argsort descending"; }
  bool works_on_rows() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    const auto& [shape, dtype] = inputs[0];
    RoutinePlan plan;
    if (results[0].shape.elements() == 0) return plan;
    const int bits = 8 * size_of(dtype);
    const uint64_t inverted = order_ == Order::descending ? UINT64_MAX >> (64 - bits) : 0;
    add_selection(plan,
                  {.input = input_argument(0),
                   .dtype = bits_of(dtype),
                   .outer = shape[0],
                   .n = shape[1],
                   .inner = shape.size() > 2 ? shape[2] : Size(1),
                   .name = std::string(name_of(dtype)),
                   .key = formatted("({} ^ (ulong)parameter)", ordered_key(dtype)),
                   .parameter = static_cast<int64_t>(inverted),
                   .key_bits = bits,
                   .order = result_argument(0),
                   .kept = results[0].shape[1]},
                  target);
    return plan;
  }

 private:
  Order order_;
};

inline constexpr std::string_view search_kernel = R"((
    global const BITS* sorted, global const BITS* values, global long* places, long n, long m, long after_equals) {
  FOR_EACH_TASK(task) {
    global const BITS* const line = m == tasks ? sorted : sorted + task / m * n;
    const BITS key = KEY_OF(values[task]);
    COUNT place = 0;
    for (COUNT count = n; count > 0; count /= 2) {
      const BITS middle = line[place + (count - 1) / 2], other = KEY_OF(middle);
      place += other < key || (after_equals && other == key) ? count - count / 2 : 0;
    }
    places[task] = place;
  }
})";

class Searchsorted final : public Routine {
 public:
  explicit Searchsorted(Side side) : side_(side) {}

  std::string key() const override { return side_ == Side::left ? "searchsorted" : "searchsorted right"; }
  bool works_on_rows() const override { return true; }
  bool shares_one_row(size_t input) const override { return input == 0; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    const auto& [shape, dtype] = inputs[1];
    if (shape.elements() == 0) return {};
    RoutineSource source("sort", "searchsorted(sorted, values)", target);
    source.define("BITS", row_of(bits_of(dtype)).stored).define("KEY_OF(x)", ordered_key(dtype));
    source.define("COUNT", inputs[0].shape[1] <= INT32_MAX ? "uint" : "ulong");
    return {{source.launch_tasks(
                formatted("searchsorted_{}", dtype), search_kernel,
                {input_argument(0), input_argument(1), result_argument(0), size_argument(inputs[0].shape[1]),
                 size_argument(shape.elements() / inputs[0].shape[0]), size_argument(side_ == Side::right)},
                shape.elements())},
            {}};
  }

 private:
  Side side_;
};

}  // namespace sorting

KILN_INLINE std::shared_ptr<const Routine> argsort_routine(Order order) {
  return std::make_shared<sorting::Argsort>(order);
}

KILN_INLINE std::shared_ptr<const Routine> searchsorted_routine(Side side) {
  return std::make_shared<sorting::Searchsorted>(side);
}

}  // namespace kiln::detail
