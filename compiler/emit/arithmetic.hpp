// Expressions on registers, of any vector width.
//
// Registers are 32 or 64 bits wide. A narrower dtype is wrapped or rounded after each operation, as if it had been
// stored, so that fusing changes no bit. A boolean is what OpenCL's comparisons give: 1 in a scalar, -1 in a lane.
#pragma once

#include <string>
#include <vector>

#include "writer.hpp"

namespace kiln::detail {

struct Register {
  std::string name;
  DType dtype;
};

class Arithmetic {
 public:
  Arithmetic(Writer& out, int width) : out_(out), width_(width) {}

  KILN_INLINE std::string apply(Op op, DType result, const std::vector<Register>& operands,
                                const Snippet* snippet = nullptr);
  KILN_INLINE std::string cast(const Register& from, DType to);

  /// As pack() of apply(), but an f16 or a bf16 is not rounded twice on its way.
  KILN_INLINE std::string apply_and_pack(Op op, DType result, const std::vector<Register>& operands,
                                         const Snippet* snippet);

  /// A scalar in every lane.
  KILN_INLINE std::string splat(const Register& scalar);

  /// What a reduction by `op` starts from.
  KILN_INLINE std::string identity(Op op, DType dtype);

  /// Between a dtype's register type and its type in memory.
  KILN_INLINE std::string unpack(const Register& stored);
  KILN_INLINE std::string pack(const Register& value);

  /// As unpack(), but never in pairs: for a loop's products, which have few registers to spare.
  KILN_INLINE std::string unpack_lanes(const Register& stored);

  /// Wraps or rounds a register to what its dtype can hold.
  KILN_INLINE std::string fit(const Register& value);

  /// Whether two lanes of the dtype are converted at once, and so are best kept in their stored type.
  KILN_INLINE bool in_pairs(DType dtype) const;

 private:
  std::string type(DType dtype) { return out_.type(dtype, width_); }
  KILN_INLINE std::string suffix(DType dtype) const;

  /// Adds the helper `name`, where `body` is in the op table's language with T as `dtype`, and gives its full name.
  KILN_INLINE std::string function(std::string_view name, DType dtype, const std::string& result,
                                   std::string_view parameters, std::string_view body);
  KILN_INLINE std::string expand(std::string_view code, DType dtype, const std::vector<Register>& operands);
  KILN_INLINE std::string maths(std::string_view name, DType dtype, size_t arity);

  /// A vector function that calls the scalar function `name` on each lane.
  KILN_INLINE std::string by_lane(const std::string& name, DType result, const std::vector<DType>& parameters);

  KILN_INLINE std::string from_table(const OpRow& row, const std::vector<Register>& operands);
  KILN_INLINE std::string custom(const Snippet& snippet, DType result, const std::vector<Register>& operands);
  KILN_INLINE std::string checked_index(Op op, std::vector<Register> operands);
  KILN_INLINE std::string quick_function(Op op, const Register& operand);
  KILN_INLINE std::string nearest_bf16(const Register& value);
  KILN_INLINE std::string half_bits(const Register& value);
  KILN_INLINE std::string half_value(const Register& bits);

  /// An f32 that rounds to 16 bits as nearest + error would.
  KILN_INLINE std::string odd_float(const std::string& nearest, const std::string& error);

  /// A comparison of `compared` as a boolean, and a boolean as the condition that chooses among `chosen`.
  KILN_INLINE std::string to_boolean(const std::string& comparison, DType compared);
  KILN_INLINE std::string to_condition(const std::string& value, DType chosen);

  Writer& out_;
  int width_;
  bool rounds_halves_ = true;
};

}  // namespace kiln::detail
