#pragma once

#include <algorithm>
#include <cstdlib>

#include "../base/format.hpp"
#include "../base/source_text.hpp"
#include "cpu_vectors.hpp"

namespace kiln::detail {

namespace cpu_vectors {

// S is the element, V its vector and U that vector at any address.
inline constexpr std::string_view load = R"(V NAME(SPACE const S* from, long room) {
  if (room >= WIDTH) return *(SPACE const U*)from;
LANES
}
)";

inline constexpr std::string_view store = R"(void NAME(V lanes, SPACE S* to, long room) {
  if (room >= WIDTH) {
    *(SPACE U*)to = lanes;
    return;
  }
LANES
}
)";

// A loop that is not unrolled becomes one masked move.
inline constexpr std::string_view masked_load = R"(  const S first = *from;
  V lanes;
#pragma clang loop unroll(disable) vectorize_width(WIDTH)
  for (int k = 0; k < WIDTH; ++k) ((S*)&lanes)[k] = k < (int)room ? from[k] : first;
  return lanes;)";

inline constexpr std::string_view masked_store = R"(#pragma clang loop unroll(disable) vectorize_width(WIDTH)
  for (int k = 0; k < WIDTH; ++k) {
    if (k < (int)room) to[k] = ((S*)&lanes)[k];
  })";

// As many of 8 bytes as there are, in loads that may overlap.
inline constexpr std::string_view load_up_to = R"(ulong NAME(SPACE const uchar* from, int room) {
  if (room >= 8) return as_ulong(*(SPACE const U*)from);
  if (room >= 4) return as_uint(vload4(0, from)) | (ulong)as_uint(vload4(0, from + room - 4)) << (room - 4) * 8;
  if (room <= 0) return 0;
  return from[0] | from[room / 2] << room / 2 * 8 | from[room - 1] << (room - 1) * 8;
}
)";

/// Before AVX-512 no mask is for lanes narrower than a word, and a compiler would branch on each.
inline std::string where_masks_lack(std::string_view unmasked, std::string_view masked) {
  return formatted("#if defined(__AVX512BW__)\n{}\n#else\n{}\n#endif", masked, unmasked);
}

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

KILN_INLINE bool CpuVectors::is_narrow() const {
  return width_ >= 8 && (element_.ends_with("char") || element_.ends_with("short"));
}

KILN_INLINE std::string CpuVectors::real(std::string_view room) const {
  return room.empty() ? std::to_string(width_) : std::string(room);
}

KILN_INLINE std::string CpuVectors::at(std::string_view pointer) {
  return formatted("*({} {}*)({})", space_, unaligned(), pointer);
}

KILN_INLINE std::string CpuVectors::load_in_pieces() {
  const int bytes = element_.ends_with("char") ? 1 : 2, pieces = width_ * bytes / 8;
  const std::string up_to = CpuVectors(out_, "uchar", 8, space_).function("load_up_to", cpu_vectors::load_up_to);
  const auto piece = [&](int k) {
    return formatted("{0}((SPACE const uchar*)from + {1}, (int)room * {2} - {1})", up_to, 8 * k, bytes);
  };
  return formatted("  const V lanes = as_{}(({})({}));\n  return (V)({}) < (V)((S)room) ? lanes : (V)*from;",
                   vector_of(element_, width_), vector_of("ulong", pieces), listed(pieces, piece),
                   listed(width_, [](int lane) { return lane; }));
}

// Two that overlap, one from each end.
KILN_INLINE std::string CpuVectors::store_in_pieces() {
  std::string branches;
  for (int piece = width_ / 2; piece > 1; piece /= 2) {
    CpuVectors to(out_, element_, piece, space_), from(out_, element_, piece, "private");
    branches +=
        formatted("if (room >= {}) {} = {}, {} = {};\n  else ", piece, to.at("to"), from.at("&lanes"),
                  to.at(formatted("to + room - {}", piece)), from.at(formatted("(S*)&lanes + room - {}", piece)));
  }
  return formatted("  {}if (room == 1) *to = lanes.s0;", branches);
}

KILN_INLINE std::string CpuVectors::load(std::string_view pointer, std::string_view room) {
  using namespace cpu_vectors;
  if (room.empty()) return formatted("({})", at(pointer));
  const std::string some = is_narrow() ? where_masks_lack(load_in_pieces(), masked_load) : std::string(masked_load);
  return formatted("{}({}, {})", function("load", cpu_vectors::load, some), pointer, room);
}

KILN_INLINE std::string CpuVectors::store(std::string_view value, std::string_view pointer, std::string_view room) {
  using namespace cpu_vectors;
  if (room.empty()) return formatted("{} = {}", at(pointer), value);
  const std::string some = is_narrow() ? where_masks_lack(store_in_pieces(), masked_store) : std::string(masked_store);
  return formatted("{}({}, {}, {})", function("store", cpu_vectors::store, some), value, pointer, room);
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
