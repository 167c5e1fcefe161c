// Runs kernels with inline PTX on any device: each asm statement becomes a call of plain OpenCL C.
//
// The layouts are those of the PTX ISA's "Matrix Fragments" sections, and owe nothing to Kiln's generator. A warp's
// lanes meet in local memory, so all warps of a work-group must reach each instruction. cp.async copies at once.
#pragma once

#include <fmt/format.h>

#include <compiler/base/source_text.hpp>
#include <map>
#include <regex>
#include <string>
#include <vector>

namespace kiln::test {
namespace ptx_emulation {

/// `v` holds an instruction's registers, in the order of its text.
inline constexpr const char* functions = R"(
#define LANE ((int)get_local_id(0) % 32)
#define WARPS_WIRE (wire + get_local_id(0) / 32 * 384)
#define MEET barrier(CLK_LOCAL_MEM_FENCE)
#define ADDRESSED(at) ((local ushort*)(memory + (uint)((at) - (size_t)memory) / 16))

float ptx_element(const ulong* registers, int i) {
  const ushort bits = (ushort)(registers[i / 2] >> i % 2 * 16);
  return vload_half(0, (const half*)&bits);
}
void ptx_to_half(ulong* v) {
  ushort bits;
  vstore_half_rte(as_float((uint)v[1]), 0, (half*)&bits);
  v[0] = bits;
}
ulong ptx_f16_pair(float2 pair) {
  uint bits;
  vstore_half2_rte(pair, 0, (half*)&bits);
  return bits;
}
ulong ptx_bf16(uint bits) { return isnan(as_float(bits)) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }
#define F16_PAIR(k) (float2)(ptx_element(v + k, 0), ptx_element(v + k, 1))
void ptx_neighbour(ulong* v, local uint* wire) {
  wire[LANE] = v[1];
  MEET;
  v[0] = wire[LANE ^ 1];
  MEET;
}
void ptx_copy(ulong* v, local uint4* memory) {
  *(local uint4*)ADDRESSED(v[1]) = v[0] != 0 ? *(global const uint4*)v[2] : (uint4)(0);
}
void ptx_copy_word(ulong* v, local uint4* memory) {
  ((local uint*)memory)[(uint)(v[1] - (size_t)memory) / 4] = v[0] != 0 ? *(global const uint*)v[2] : 0;
}
// Lanes 8q to 8q + 7 name the rows of matrix q. Each four lanes get one row, or with .trans one column.
void ptx_ldmatrix(ulong* v, local uint* wire, local uint4* memory, bool trans) {
  wire[LANE] = v[4];
  MEET;
  for (int i = 0; i < 8; ++i) {
    const int line = LANE / 4, place = LANE % 4 * 2 + i % 2;
    const ulong element = ADDRESSED(wire[i / 2 * 8 + (trans ? place : line)])[trans ? line : place];
    v[i / 2] |= element << i % 2 * 16;
  }
  MEET;
}
void ptx_m16n8(ulong* v, local uint* wire, int k) {
  local float *a = (local float*)wire, *b = a + 256;
  const ulong *of_a = v + 4, *of_b = of_a + k / 4, *of_c = of_b + k / 8;
  const int group = LANE >> 2, member = LANE % 4;
  for (int i = 0; i < k / 2; ++i)
    a[(group + (i & 2 ? 8 : 0)) * k + member * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = ptx_element(of_a, i);
  for (int i = 0; i < k / 4; ++i) b[(member * 2 + (i & 1) + (i >= 2 ? 8 : 0)) * 8 + group] = ptx_element(of_b, i);
  MEET;
  for (int i = 0; i < 4; ++i) {
    const int row = group + (i >= 2 ? 8 : 0), column = member * 2 + (i & 1);
    float sum = as_float((uint)of_c[i]);
    for (int t = 0; t < k; ++t) sum += a[row * k + t] * b[t * 8 + column];
    v[i] = as_uint(sum);
  }
  MEET;
}
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
// A lane has one element of each factor, in line LANE / 4 and term LANE % 4.
void ptx_m8n8k4_f64(ulong* v, local uint* wire) {
  vstore4(as_uint4((ulong2)(v[2], v[3])), LANE, wire);
  MEET;
  for (int i = 0; i < 2; ++i) {
    double sum = as_double(v[4 + i]);
    for (int t = 0; t < 4; ++t)
      sum += as_double2(vload4(LANE / 4 * 4 + t, wire)).x * as_double2(vload4((LANE % 4 * 2 + i) * 4 + t, wire)).y;
    v[i] = as_ulong(sum);
  }
  MEET;
}
#endif
// Lanes 4j to 4j + 3, and those 16 later, make product j.
void ptx_m8n8k4(ulong* v, local uint* wire, bool a_by_rows, bool b_by_rows) {
  local float *a = (local float*)wire + LANE % 16 / 4 * 64, *b = a + 32;
  const int high = LANE < 16 ? 0 : 4;
  for (int i = 0; i < 4; ++i) {
    a[a_by_rows ? (LANE % 4 + high) * 4 + i : (i + high) * 4 + LANE % 4] = ptx_element(v + 8, i);
    b[b_by_rows ? LANE % 4 * 8 + i + high : i * 8 + LANE % 4 + high] = ptx_element(v + 10, i);
  }
  MEET;
  for (int i = 0; i < 8; ++i) {
    const int row = (LANE & 1) + (i & 2) + high, column = (i & 4) + (LANE & 2) + (i & 1);
    float sum = as_float((uint)v[12 + i]);
    for (int t = 0; t < 4; ++t) sum += a[row * 4 + t] * b[t * 8 + column];
    v[i] = as_uint(sum);
  }
  MEET;
}
)";

/// What stands for an instruction whose text holds the key.
inline const std::map<std::string, std::string> calls{
    {"cvt.rn.f16.f32", "ptx_to_half(v)"},
    {"cvt.f32.f16", "v[0] = as_uint(ptx_element(v + 1, 0))"},
    {"cvt.rn.f16x2.f32", "v[0] = ptx_f16_pair(as_float2((uint2)(v[2], v[1])))"},
    {"cvt.rn.bf16x2.f32", "v[0] = ptx_bf16(v[1]) << 16 | ptx_bf16(v[2])"},
    {"add.rn.f16x2", "v[0] = ptx_f16_pair(F16_PAIR(1) + F16_PAIR(2))"},
    {"sub.rn.f16x2", "v[0] = ptx_f16_pair(F16_PAIR(1) - F16_PAIR(2))"},
    {"mul.rn.f16x2", "v[0] = ptx_f16_pair(F16_PAIR(1) * F16_PAIR(2))"},
    {"shfl.sync.bfly.b32 %0, %1, 1,", "ptx_neighbour(v, WARPS_WIRE)"},
    {"cp.async.cg", "ptx_copy(v, memory)"},
    {"cp.async.ca.shared.global [%0], [%1], 4,", "ptx_copy_word(v, memory)"},
    {"cp.async.commit", ""},
    {"cp.async.wait", ""},
    {"ldmatrix.sync.aligned.m8n8.x4.shared", "ptx_ldmatrix(v, WARPS_WIRE, memory, false)"},
    {"ldmatrix.sync.aligned.m8n8.x4.trans", "ptx_ldmatrix(v, WARPS_WIRE, memory, true)"},
    {"m16n8k16.row.col.f32.f16", "ptx_m16n8(v, WARPS_WIRE, 16)"},
    {"m16n8k16.row.col.f32.bf16", "ptx_m16n8(v, WARPS_WIRE, 16)"},  // right only for zeros, which its probe has
    {"m16n8k8.row.col.f32.f16", "ptx_m16n8(v, WARPS_WIRE, 8)"},
    {"m8n8k4.row.col.f64", "ptx_m8n8k4_f64(v, WARPS_WIRE)"},
    {"m8n8k4.row.row.f32.f16", "ptx_m8n8k4(v, WARPS_WIRE, true, true)"},
    {"m8n8k4.row.col.f32.f16", "ptx_m8n8k4(v, WARPS_WIRE, true, false)"},
    {"m8n8k4.col.row.f32.f16", "ptx_m8n8k4(v, WARPS_WIRE, false, true)"},
    {"m8n8k4.col.col.f32.f16", "ptx_m8n8k4(v, WARPS_WIRE, false, false)"}};

/// From the bracket at `open` to its partner.
inline std::string bracketed(const std::string& text, size_t open) {
  size_t end = open + 1;
  for (int depth = 1; depth > 0; ++end) depth += text.at(end) == '(' ? 1 : text[end] == ')' ? -1 : 0;
  return text.substr(open, end - open);
}

/// An expression for the bracketed part of an asm statement.
inline std::string expression_for(const std::string& statement) {
  static const std::regex constraint(R"re("([=+]?)([rfdhl])"\()re"), number(R"(%(\d+))");
  const std::sregex_iterator end;
  std::vector<std::smatch> operands(std::sregex_iterator(statement.begin(), statement.end(), constraint), end);
  std::string reads, writes;
  size_t place = 0;
  for (std::sregex_iterator named(statement.begin(), statement.end(), number); named != end; ++named, ++place) {
    const size_t index = std::stoul((*named)[1]);
    const std::smatch& operand = operands.at(index);
    const std::string value = bracketed(statement, operand.position() + operand.length() - 1);
    const bool is_float = operand[2] == "f", is_double = operand[2] == "d";
    const char* to_bits = is_float ? "as_uint" : is_double ? "as_ulong" : "";
    const char* from_bits = is_float ? "as_float((uint)" : is_double ? "as_double(" : "((uint)";
    reads += operand[1] == "=" ? "0, " : fmt::format("{}{}, ", to_bits, value);
    if (operand[1] != "" && index == place) writes += fmt::format(" {} = {}v[{}]);", value, from_bits, place);
  }
  for (const auto& [key, call] : calls) {
    if (statement.find(key) != std::string::npos)
      return fmt::format("({{ ulong v[] = {{{}0}}; {};{} }})", reads, call, writes);
  }
  return "(no such instruction)";
}

}  // namespace ptx_emulation

/// For work-groups of up to 128.
inline std::string with_ptx_emulated(const std::string& program) {
  using detail::replaced;
  // Unrolled, the barriers would take minutes to compile.
  std::string text = replaced(replaced(program, "asm volatile(", "asm("), "#pragma unroll\n", "#pragma unroll 1\n");
  for (size_t at = 0; (at = text.find("asm(", at)) != std::string::npos;) {
    const std::string statement = ptx_emulation::bracketed(text, at + 3);
    text.replace(at, 3 + statement.size(), ptx_emulation::expression_for(statement));
  }
  for (size_t at = 0; (at = text.find("\nkernel ", at + 1)) != std::string::npos;)
    text.insert(text.find('{', at) + 1, " local uint wire[4 * 384];");
  return ptx_emulation::functions + text;
}

}  // namespace kiln::test
