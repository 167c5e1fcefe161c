#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/base/source_text.hpp"
#include "../../compiler/form/render.hpp"
#include "../../compiler/kernels/product/tiles.hpp"
#include "../../compiler/kernels/product/unit.hpp"
#include "../opencl/program.hpp"
#include "../profile/on_compile.hpp"
#include "product_probe.hpp"

namespace kiln::detail {
namespace product_probe {

inline constexpr unsigned layouts = 4;

/// The low bits of `variant` say which operands are transposed. Each way that an operand can lie comes with rows that
/// are fetched 16 bytes at a time, and with odd ones.
inline Product product_for(const std::vector<uint16_t>& tiles, unsigned variant) {
  const uint16_t number = tiles[variant % tiles.size()];
  const Tile& tile = forced_tile(number);
  const int64_t over = std::popcount(variant) % 2 == 0 ? 8 : 3;
  const int64_t m = tile.rows + over, n = tile.columns + 3 * over, k = 4 * tile.depth + over;  // three steps
  const auto operand = [](int64_t rows, int64_t columns, bool transposed) {
    return ProductOperand{{rows, columns}, transposed ? Sizes{1, rows} : Sizes{columns, 1}, f16, 64};
  };
  return {{.tiles = number}, f16, operand(m, k, (variant & 1) != 0), operand(k, n, (variant & 2) != 0), {m, n}};
}

/// The unit between the plainest ends. The sums are stored as they are.
inline KernelSource kernel_of(const ProductUnit& unit) {
  KernelForm form;
  KernelBuilder out(form);
  out.add_parameter("global float*", "results");
  for (const char* operand : {"a", "b"}) out.add_parameter("global const ushort*", operand);
  out.write("typedef int index;");
  out.define("store(i, v)", "results[i] = (v)");
  out.define("store_vector(i, v)",
             formatted("*(global {}*)(results + (i)) = (v)", vector_of("float", unit.store_width)));
  unit.append_to(form);
  return render(form, KernelRole::kernel);
}

/// Small integers with no pattern, so that sums are exact in any order, and a misplaced element shows.
inline std::vector<float> elements_of(const ProductOperand& operand, uint32_t seed) {
  std::vector<float> elements(hint(operand.shape[0] * operand.shape[1]));
  for (float& element : elements) element = static_cast<float>((seed = seed * 1664525 + 1013904223) >> 28) - 8;
  return elements;
}

inline std::vector<float> on_host(const Product& product, const std::vector<float>& a, const std::vector<float>& b) {
  const int64_t m = hint(product.result[0]), n = hint(product.result[1]), k = hint(product.a.shape[1]);
  const int64_t a_row = hint(product.a.strides[0]), a_term = hint(product.a.strides[1]);
  const int64_t b_term = hint(product.b.strides[0]), b_column = hint(product.b.strides[1]);
  std::vector<float> sums(m * n);
  for (int64_t i = 0; i < m * n; ++i) {
    for (int64_t t = 0; t < k; ++t) sums[i] += a[i / n * a_row + t * a_term] * b[t * b_term + i % n * b_column];
  }
  return sums;
}

inline Owned<cl_mem> buffer_of(const Queue& queue, const std::vector<float>& values, DType dtype) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  convert(f32, values.data(), dtype, bytes.data(), values.size());
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
  return create("clCreateBuffer", clCreateBuffer, queue.context.get(), flags, bytes.size(), bytes.data());
}

inline bool is_right(const Queue& queue, const Product& product, const ProductUnit& unit) {
  const KernelSource source = kernel_of(unit);
  const auto program = ProgramBuilder(queue).build(std::array{&source});
  const auto handle = create("clCreateKernel", clCreateKernel, program.get(), source.name.c_str());
  cl_kernel built = handle.get();
  const std::vector<float> a = elements_of(product.a, 1), b = elements_of(product.b, 2), sums = on_host(product, a, b);
  std::vector<float> results(sums.size(), NAN);
  const auto out = buffer_of(queue, results, f32), left = buffer_of(queue, a, f16), right = buffer_of(queue, b, f16);
  cl_uint place = 0;
  for (cl_mem memory : {out.get(), left.get(), right.get()})
    check(clSetKernelArg(built, place++, sizeof(cl_mem), &memory), "clSetKernelArg");
  for (const Parameter& size : unit.form.parameters) {
    const auto value = static_cast<cl_int>(hint(size.argument.value));
    check(clSetKernelArg(built, place++, sizeof value, &value), "clSetKernelArg");
  }
  const size_t group = source.group_size, items = group * hint(unit.groups), bytes = results.size() * sizeof(float);
  cl_command_queue commands = queue.commands.get();
  check(clEnqueueNDRangeKernel(commands, built, 1, nullptr, &items, &group, 0, nullptr, nullptr), "a launch");
  check(clEnqueueReadBuffer(commands, out.get(), CL_TRUE, 0, bytes, results.data(), 0, nullptr, nullptr), "a read");
  return results == sums;
}

}  // namespace product_probe

KILN_INLINE ProductProbe::ProductProbe(const Target& target)
    : target_(target), tiles_(candidate_tiles(f16, Precision::f32, target)) {
  std::erase_if(tiles_, [](uint16_t number) { return !on_tensor_cores(forced_tile(number)); });
}

KILN_INLINE unsigned ProductProbe::size() const {
  return tiles_.empty() ? 0 : std::max(static_cast<unsigned>(tiles_.size()), product_probe::layouts);
}

KILN_INLINE KernelSource ProductProbe::source(unsigned index) const {
  return product_probe::kernel_of(product_unit(product_probe::product_for(tiles_, index), target_));
}

KILN_INLINE bool ProductProbe::run(const Queue& queue) const {
  for (unsigned index = 0; index < size(); ++index) {
    const CompileNotice notice({.kernels = 1, .probe = true});
    const Product product = product_probe::product_for(tiles_, index);
    if (!product_probe::is_right(queue, product, product_unit(product, target_))) return false;
  }
  return true;
}

}  // namespace kiln::detail
