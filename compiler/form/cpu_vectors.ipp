#pragma once

#include <algorithm>
#include <cstdlib>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "cpu_vectors.hpp"

namespace kiln::detail {

namespace cpu_vectors {

// S is the element, V its vector and U that vector at any address. A loop that is not unrolled becomes one masked move.
inline constexpr std::string_view load = R"(V NAME(SPACE const S* from, long room) {
  if (room >= WIDTH) return *(SPACE const U*)from;
  const S first = *from;
  V lanes;
#pragma clang loop unroll(disable) vectorize_width(WIDTH)
  for (int k = 0; k < WIDTH; ++k) ((S*)&lanes)[k] = k < (int)room ? from[k] : first;
  return lanes;
}
)";

inline constexpr std::string_view store = R"(void NAME(V lanes, SPACE S* to, long room) {
  if (room >= WIDTH) {
    *(SPACE U*)to = lanes;
    return;
  }
#pragma clang loop unroll(disable) vectorize_width(WIDTH)
  for (int k = 0; k < WIDTH; ++k) {
    if (k < (int)room) to[k] = ((S*)&lanes)[k];
  }
}
)";

inline constexpr std::string_view load_apart = R"(V NAME(SPACE const S* from, long stride, long room) {
  LANES
}
)";

inline constexpr std::string_view store_apart = R"(void NAME(V lanes, SPACE S* to, long stride, long room) {
  if (room >= WIDTH) {
    LANES;
    return;
  }
#pragma unroll 1
  for (int k = 0; k < room; ++k) to[k * stride] = ((S*)&lanes)[k];
}
)";

inline constexpr std::string_view load_near = R"(V NAME(SPACE const S* from, long room) {
  LANES
}
)";

inline constexpr std::string_view gather = R"(V NAME(SPACE const S* from, POSITIONS at) {
  LANES
}
)";

// Dealing out the even and the odd elements of a square, over and over, transposes it.
inline constexpr std::string_view turn = R"(__attribute__((always_inline)) void NAME(V* square) {
#pragma unroll
  for (int round = 1; round < WIDTH; round *= 2) {
    V dealt[WIDTH];
#pragma unroll
    for (int k = 0; k < WIDTH / 2; ++k) {
      dealt[k] = (V)(square[2 * k].even, square[2 * k + 1].even);
      dealt[k + WIDTH / 2] = (V)(square[2 * k].odd, square[2 * k + 1].odd);
    }
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) square[k] = dealt[k];
  }
}
)";

inline std::string by_f16c(int width, std::string_view result, const std::string& eights, std::string_view sixteen,
                           std::string_view otherwise) {
  const std::string whole =
      width == 16 ? formatted("#if defined(__AVX512F__)\nreturn convert_{}({});\n#elif", result, sixteen) : "#if";
  return formatted("{} defined(__F16C__)\nreturn convert_{}({});\n#else\n{}\n#endif", whole, result, eights, otherwise);
}

}  // namespace cpu_vectors

KILN_INLINE std::string CpuVectors::unaligned() {
  const std::string vector = vector_of(element_, width_);
  out_.helper(formatted("typedef {0} __attribute__((aligned(sizeof({1})))) unaligned_{0};\n", vector, element_));
  return "unaligned_" + vector;
}

KILN_INLINE std::string CpuVectors::function(std::string_view name, std::string_view pattern, std::string_view lanes) {
  const std::string vector = vector_of(element_, width_), full = formatted("{}_{}_{}", name, space_, vector);
  out_.helper(substitute(replaced(pattern, "LANES", lanes), {{"NAME", full},
                                                             {"SPACE", std::string(space_)},
                                                             {"WIDTH", std::to_string(width_)},
                                                             {"S", element_},
                                                             {"V", vector},
                                                             {"U", unaligned()}}));
  return full;
}

KILN_INLINE std::string CpuVectors::real(std::string_view room) const {
  return room.empty() ? std::to_string(width_) : std::string(room);
}

KILN_INLINE std::string CpuVectors::at(std::string_view pointer) {
  return formatted("*({} {}*)({})", space_, unaligned(), pointer);
}

KILN_INLINE std::string CpuVectors::load(std::string_view pointer, std::string_view room) {
  if (room.empty()) return formatted("({})", at(pointer));
  return formatted("{}({}, {})", function("load", cpu_vectors::load), pointer, room);
}

KILN_INLINE std::string CpuVectors::store(std::string_view value, std::string_view pointer, std::string_view room) {
  if (room.empty()) return formatted("{} = {}", at(pointer), value);
  return formatted("{}({}, {}, {})", function("store", cpu_vectors::store), value, pointer, room);
}

KILN_INLINE std::string CpuVectors::load_apart(std::string_view pointer, std::string_view stride,
                                               std::string_view room) {
  const std::string lanes =
      formatted("if (room >= WIDTH) return (V)({});\n  return (V)({});",
                listed(width_, [](int lane) { return formatted("from[{} * stride]", lane); }),
                listed(width_, [](int lane) { return formatted("from[{0} < room ? {0} * stride : 0]", lane); }));
  return formatted("{}({}, {}, {})", function("load_apart", cpu_vectors::load_apart, lanes), pointer, stride,
                   real(room));
}

KILN_INLINE std::string CpuVectors::store_apart(std::string_view value, std::string_view pointer,
                                                std::string_view stride, std::string_view room) {
  const std::string lanes = listed(width_, [](int lane) { return formatted("to[{0} * stride] = lanes.s{0:x}", lane); });
  return formatted("{}({}, {}, {}, {})", function("store_apart", cpu_vectors::store_apart, lanes), value, pointer,
                   stride, real(room));
}

// The last of the vectors overlaps the one before, so that it ends with the last lane.
KILN_INLINE std::string CpuVectors::load_near(std::string_view pointer, int stride, std::string_view room) {
  const int reach = (width_ - 1) * stride, lowest = std::min(reach, 0), span = std::abs(reach) + 1;
  const auto start_of = [&](int run) { return lowest + std::min(run * width_, span - width_); };
  const auto read = [&](int run) { return formatted("run{} = *(SPACE const U*)(from + {})", run, start_of(run)); };
  const auto pick = [&](int lane) {
    const int run = (lane * stride - lowest) / width_;
    return formatted("run{}.s{:x}", run, lane * stride - start_of(run));
  };
  const std::string lanes = formatted("if (room < WIDTH) return {};\n  const V {};\n  return (V)({});",
                                      load_apart("from", std::to_string(stride), "room"),
                                      listed(ceil_div(span, width_), read), listed(width_, pick));
  const std::string name = formatted("load_{}_{}", stride < 0 ? "back" : "every", std::abs(stride));
  return formatted("{}({}, {})", function(name, cpu_vectors::load_near, lanes), pointer, real(room));
}

KILN_INLINE std::string CpuVectors::gather(std::string_view pointer, std::string_view positions,
                                           std::string_view index) {
  const std::string type = vector_of(index, width_);
  const auto element = [](int lane) { return formatted("from[at.s{:x}]", lane); };
  const std::string lanes = formatted(
      "if (at.s{0:x} - at.s0 == {0} && all(at - at.s0 == ({1})({2}))) return *(SPACE const U*)(from + at.s0);\n"
      "  return (V)({3});",
      width_ - 1, type, listed(width_, [](int lane) { return lane; }), listed(width_, element));
  const std::string pattern = replaced(cpu_vectors::gather, "POSITIONS", type);
  return formatted("{}({}, {})", function(formatted("gather_by_{}", index), pattern, lanes), pointer, positions);
}

KILN_INLINE std::string CpuVectors::turn(std::string_view square) {
  return formatted("{}({})", function("turn", cpu_vectors::turn), square);
}

KILN_INLINE std::string by_eights(std::string_view function, std::string_view from, std::string_view to, int width,
                                  std::string_view operand) {
  const auto call = [&](const std::string& eight) { return replaced(function, "<lanes>", eight); };
  if (width == 16)
    return formatted("({}16)({}, {})", to, call(formatted("{}.lo", operand)), call(formatted("{}.hi", operand)));
  if (width == 8) return call(std::string(operand));
  const std::string repeated = formatted("({}8)({})", from, listed(8 / width, [&](int) { return operand; }));
  return formatted("{}.s{}", call(repeated), std::string_view("0123").substr(0, width));
}

KILN_INLINE std::string f16_value_on_cpu(int width, std::string_view otherwise) {
  if (width == 1) {  // a loop with a builtin in it would not become one of vectors
    return formatted(
        "#if defined(__F16C__) && __clang_major__ >= 15\nreturn __builtin_astype((ushort)a, "
        "_Float16);\n#else\n{}\n#endif",
        otherwise);
  }
  // Neither is the plain builtin. LLVM 15 sees through that, and then compares the halves themselves, one by one.
  constexpr std::string_view eight =
      R"(({ float8 wide; __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "x"(convert_ushort8(<lanes>))); wide; }))";
  return cpu_vectors::by_f16c(width, vector_of("float", width), by_eights(eight, "uint", "float", width, "a"),
                              "as_float16(__builtin_ia32_vcvtph2ps512_mask(convert_short16(a), (float16)0, 0xffff, 8))",
                              otherwise);
}

KILN_INLINE std::string f16_bits_on_cpu(int width, std::string_view otherwise) {
  constexpr std::string_view eight = "as_ushort8(__builtin_ia32_vcvtps2ph256(<lanes>, 0))";
  return cpu_vectors::by_f16c(width, vector_of("uint", width), by_eights(eight, "float", "ushort", width, "a"),
                              "as_ushort16(__builtin_ia32_vcvtps2ph512_mask(a, 0, (short16)0, 0xffff))", otherwise);
}

}  // namespace kiln::detail
