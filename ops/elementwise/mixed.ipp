#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "elementwise.hpp"
#include "mixed.hpp"
#include "numbers.hpp"

namespace kiln::detail {

namespace mixing {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// whole - real, or the reverse, as a `dtype`. The whole part of `real` is subtracted in integers, so what cancels is
/// never rounded.
inline Array difference(const Array& whole, const Array& real, DType dtype, bool reversed = false) {
  const auto& weak = whole.detail_weak();
  const DType integer = weak ? weak->dtype : whole.dtype(), distance = integer_of(size_of(integer), false);
  // As a float, the largest integer is rounded up by 1.
  const double past_largest = std::ldexp(1.0, 8 * size_of(integer) - (is_signed_integer(integer) ? 1 : 0));
  Array part, rest;
  if (const auto& number = real.detail_weak()) {
    const double value = as_double(*number);
    const Constant nearby = neighbour(Constant(std::round(value)), integer);
    part = weak_array(nearby);
    rest = size_of(integer) == 8 && value >= past_largest ? value - past_largest + 1 : value - as_double(nearby);
  } else {
    part = astype(real, integer);
    rest = real - astype(part, dtype) + (real >= past_largest);
  }
  const Array own = weak ? astype(whole, integer) : whole;
  const Array apart = astype(astype(maximum(own, part) - minimum(own, part), distance), dtype);
  return reversed ? where(part < own, -apart, apart) + rest : where(own < part, -apart, apart) - rest;
}

class Mixed {
 public:
  Mixed(Op op, std::string_view name, std::span<const Array* const> operands, DType dtype)
      : op_(op), name_(name), operands_(operands), dtype_(dtype) {}

  Array comparison(Fit worst) const {
    if (a().detail_weak() && b().detail_weak())
      return worst > Fit::rounded ? of_numbers(compare(*a().detail_weak(), *b().detail_weak())) : Array();
    if (a().detail_weak() || b().detail_weak()) return with_threshold(worst);
    return is_half(dtype_) ? in_f32() : again(op_, sum(true), 0);
  }

  Array arithmetic(Fit worst) const {
    if (op_ == Op::nextafter) return b().detail_weak() && fit_of(b(), dtype_) > Fit::rounded ? step_towards() : Array();
    if (is_half(dtype_)) return rounded(in_f32());
    if (worst == Fit::rounded) return {};
    const bool in_range = worst != Fit::out_of_range;
    switch (op_) {
      case Op::add:
      case Op::subtract:
        if (is_long(a()) || is_long(b())) return sum(op_ == Op::subtract);
        return is_huge(a()) || is_huge(b()) ? in_f64(worst) : Array();
      case Op::multiply:
      case Op::divide: return in_range ? Array() : scaled();
      case Op::maximum:
      case Op::minimum:
      case Op::copysign:
      case Op::hypot:
      case Op::logaddexp: return in_range ? Array() : again(op_, astype(a(), dtype_), astype(b(), dtype_));
      case Op::floor_divide:
      case Op::remainder: return has_whole_divisor() ? in_integers() : in_f64(worst);
      case Op::pow: return in_range && !is_long(b()) ? Array() : in_f64(worst);
      case Op::fma:
      case Op::sin:
      case Op::cos:
      case Op::tan: return in_f64(worst);
      default: return in_range ? Array() : in_f64(worst);  // an integer's last digits do not show in the others
    }
  }

 private:
  const Array& a() const { return *operands_.front(); }
  const Array& b() const { return *operands_[1]; }

  bool is_long(const Array& x) const { return fit_of(x, dtype_) == Fit::too_many_digits; }
  bool is_beyond(const Array& x) const { return fit_of(x, dtype_) == Fit::out_of_range; }
  bool is_huge(const Array& x) const { return is_beyond(x) && std::abs(value_of(x)) > 1; }
  static double value_of(const Array& weak) { return as_double(*weak.detail_weak()); }

  Array again(Op op, const Array& x, const Array& y) const { return apply(op, {&x, &y}, name_); }
  Array rounded(const Array& result) const { return row_of(op_).predicate ? result : astype(result, dtype_); }

  /// The operation on what `change` makes of each operand.
  template <class Change>
  Array after(Change change) const {
    const Array x = change(a());
    if (operands_.size() == 1) return apply(op_, {&x}, name_);
    const Array y = change(b());
    if (operands_.size() == 2) return again(op_, x, y);
    const Array z = change(*operands_[2]);
    return apply(op_, {&x, &y, &z}, name_);
  }

  /// A kernel holds f16 and bf16 as f32 anyway, so these casts cost it nothing.
  Array in_f32() const {
    return after([](const Array& x) { return !x.detail_weak() && is_half(x.dtype()) ? astype(x, f32) : x; });
  }

  Array in_f64(Fit worst) const {
    const auto typed = std::ranges::find_if(operands_, [](const Array* x) { return !x->detail_weak(); });
    const Array* like = typed == operands_.end() ? nullptr : *typed;
    const Context& device = like != nullptr ? *node_of(*like).context() : current_context();
    if (dtype_ != f64 && device.target().f64)
      return rounded(after([&](const Array& x) { return conform(name_, x, f64, x.shape(), like); }));
    if (worst != Fit::out_of_range) return {};
    if (op_ == Op::fma) return again(Op::add, again(Op::multiply, a(), b()), *operands_[2]);
    const Array& number = **std::ranges::find_if(operands_, [&](const Array* x) { return is_beyond(*x); });
    throw TypeError(formatted("{}: {} cannot hold {}, and {} has no f64. Scale the operands, or use another device.",
                              name_, dtype_, value_of(number), device.name()));
  }

  /// A power of two moves from the number to the other operand, which overflows or vanishes only if the result does.
  Array scaled() const {
    const bool first = is_beyond(a());
    const Array &number = first ? a() : b(), &other = first ? b() : a();
    const double power = is_huge(number) ? 0x1p100 : 0x1p-100, factor = op_ == Op::multiply ? power : 1 / power;
    const Array less = value_of(number) / power, more = again(Op::multiply, other, factor);
    return first ? again(op_, less, more) : again(op_, more, less);
  }

  /// Of a long integer and a float.
  Array sum(bool subtracts) const {
    const bool first = is_long(a());
    const Array &whole = first ? a() : b(), &real = first ? b() : a();
    if (subtracts) return difference(whole, real, dtype_, !first);
    return difference(whole, real.detail_weak() ? Array(-value_of(real)) : -real, dtype_);
  }

  bool has_whole_divisor() const {
    return !a().detail_weak() && is_integer(a().dtype()) && b().detail_weak() && value_of(b()) >= 1 &&
           fit_of(b(), a().dtype()) == Fit::exact;
  }
  Array in_integers() const { return rounded(again(op_, a(), astype(b(), a().dtype()))); }

  Array step_towards() const {
    const Array from = conform(name_, a(), dtype_, a().shape(), &b());
    return again(op_, from, where(from < b(), infinity, where(from > b(), -infinity, astype(b(), dtype_))));
  }

  Array of_numbers(std::partial_ordering order) const {
    const bool holds = op_ == Op::less         ? std::is_lt(order)
                       : op_ == Op::less_equal ? std::is_lteq(order)
                                               : std::is_eq(order) == (op_ == Op::equal);
    return scalar(holds ? 1 : 0, boolean, {});
  }

  /// An array is compared in its own dtype, with the number's neighbour there. No element lies between those two.
  Array with_threshold(Fit worst) const {
    const bool number_first = a().detail_weak().has_value();
    const Array& x = number_first ? b() : a();
    const DType own = is_integer(x.dtype()) ? x.dtype() : dtype_;
    if (own == dtype_ && worst <= Fit::rounded) return {};
    const Constant number = *(number_first ? a() : b()).detail_weak();
    const Constant nearby = neighbour(number, own);
    const std::partial_ordering order = compare(nearby, number);
    Op op = op_;
    if (std::is_neq(order)) {
      if (op == Op::equal || op == Op::not_equal || order == std::partial_ordering::unordered)
        return scalar(op == Op::not_equal ? 1 : 0, boolean, x.shape(), &x);
      op = std::is_lt(order) == number_first ? Op::less : Op::less_equal;
    }
    return number_first ? again(op, weak_array(nearby), x) : again(op, x, weak_array(nearby));
  }

  Op op_;
  std::string_view name_;
  std::span<const Array* const> operands_;
  DType dtype_;
};

}  // namespace mixing

KILN_INLINE Array apply_mixed(Op op, std::string_view name, std::span<const Array* const> operands, DType dtype) {
  const bool compares = row_of(op).predicate && operands.size() == 2;
  if (!compares && !is_float(dtype)) return {};  // integers wrap, so a number that does not fit is refused
  Fit worst = Fit::exact;
  for (const Array* operand : operands) worst = std::max(worst, fit_of(*operand, dtype));
  if (worst == Fit::exact) return {};
  const mixing::Mixed mixed(op, name, operands, dtype);
  return compares ? mixed.comparison(worst) : mixed.arithmetic(worst);
}

}  // namespace kiln::detail
