#pragma once

#include <array>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/emit/half_conversions.hpp"
#include "../../compiler/emit/shuffles.hpp"
#include "../../compiler/join/ordering.hpp"
#include "../../compiler/kernels/product/tensor_map.hpp"
#include "../host/background.hpp"
#include "../opencl/discovery.hpp"
#include "../settings/narrowing.hpp"
#include "fast_paths.hpp"
#include "product_probe.hpp"
#include "self_test.hpp"
#include "tuning.hpp"

namespace kiln::detail {
namespace fast_paths {

inline constexpr const char* shuffle = R"(
  asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, 0xffffffff;" : "=r"(answer) : "r"(id));)";

// Zeros go from `out` through local memory into both factors, so the sums stay as they were.
inline constexpr const char* mma = R"(
  local uint4 memory[128] __attribute__((aligned(128)));
  const uint place = (uint)(size_t)(memory + id);
  asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
               :: "r"(place), "l"((ulong)(out + 128)), "r"(id & 1) : "memory");
  asm volatile("cp.async.wait_all;" ::: "memory");
  barrier(CLK_LOCAL_MEM_FENCE);
  uint f[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(place) : "memory");
  float d[4] = {(float)(id ^ 1), 0, 0, 0};
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(f[0]), "r"(f[1]), "r"(f[2]), "r"(f[3]), "r"(f[0]), "r"(f[1]));
  answer = (int)d[0];)";

inline constexpr const char* warpgroup = R"(
  asm volatile("//sm_90a wgmma.fence.sync.aligned;");
  asm volatile("//sm_90a wgmma.commit_group.sync.aligned;");
  asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;");
  asm volatile("mov.b32 %0, 0;\n//sm_90a xor.b32 %0, %1, 1;" : "=&r"(answer) : "r"(id));)";

// Half of the warps leave before a barrier, as those do that a phase has no use for.
inline constexpr const char* ordering = R"(
  global uint* const count = (global uint*)out + 256;
  answer = id ^ 1;
  if (id >= 64) {
    out[id] = answer;
    return;
  }
  fetch_ahead((global const char*)out);
  count_as_done(count);
  barrier(CLK_GLOBAL_MEM_FENCE);
  await_count(count, 64);)";

// The second row of a matrix in `out`, whose rows are 16 bytes apart. Some assemblers take that for 256.
inline constexpr const char* bulk_copy = R"(
  local uint memory[128] __attribute__((aligned(128)));
  const uint draft = (uint)(size_t)memory, row = draft + 128, full = draft + 256;
  if (id < 32) {
    out[128 + id] = id;
    asm volatile("fence.proxy.async;" ::: "memory");
    ulong map;
    asm volatile("{ .global .align 128 .b8 map[128]; cvta.global.u64 %0, map; }" : "=l"(map));
    MAP_START(draft, out + 128, 2, 4);
    MAP_AXIS(draft, 0, 4, 4);
    MAP_AXIS(draft, 1, 2, 1);
    MAP_STRIDE(draft, 0, 16);
    MAP_FINISH(draft, map);
    if (id == 0) {
      mbarrier_start(full, 1);
      mbarrier_expect(full, 16);
      asm volatile("//sm_90a cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                   "[%0], [%1, {0, 1}], [%2];" :: "r"(row), "l"(map), "r"(full) : "memory");
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  mbarrier_await(full, 0);
  answer = memory[32 + id % 4] == 4 + id % 4 ? id ^ 1 : -1;)";

inline std::string local_memory(int64_t bytes) {
  return formatted(R"(
  volatile local int cells[{0}];
  for (int i = id; i < {0}; i += {1}) cells[i] = id;
  barrier(CLK_LOCAL_MEM_FENCE);
  answer = cells[{0} - {1} + (id ^ 1)];)",
                   bytes / 4, Probe::most_items);
}

// Ties go to even, among normal and subnormal numbers and at the edge of the range.
inline constexpr const char* halves = R"(
  const float one = (float)(out[id] + 1);
  const bool stores = cvt_f16(one * 0x1.002p0f) == 0x3c00 && cvt_f16(one * 0x1.006p0f) == 0x3c02 &&
                      cvt_f16(one * 0x1.8p-24f) == 2 && cvt_f16(one * -0x1p-25f) == 0x8000 &&
                      cvt_f16(one * 65519.0f) == 0x7bff && cvt_f16(one * 65520.0f) == 0x7c00 &&
                      (cvt_f16(one * NAN) & 0x7fff) > 0x7c00;
  const bool loads = cvt_f32(out[id] + 1) == 0x1p-24f && cvt_f32(out[id] + 0xfc00) == -INFINITY &&
                     isnan(cvt_f32(out[id] + 0x7c01));
  answer = stores && loads ? id ^ 1 : -1;)";

// Sub-groups must be runs of neighbouring work-items, of a power of two.
inline constexpr const char* sub_groups = R"(
  const int lanes = min(shuffle_lanes(), (int)get_local_size(0));
  answer = lanes > 1 && popcount(lanes) == 1 ? id ^ 1 : -1;
  for (int gap = 1; gap < lanes; gap *= 2) {
    if (shuffle_xor((uint)(id + out[id]), gap) != (uint)(id ^ gap)) answer = -1;
  }
)";

/// Only a failed build or a wrong answer is remembered. After any other error, the next opening tries again.
template <class Run>
bool passes_by(Run run, const Probe& probe, const DeviceInfo& device) {
  if (const std::optional<int> known = probe.recall(device)) return *known == Probe::passed;
  try {
    return probe.remember(device, run()) == Probe::passed;
  } catch (const BuildError&) {
    probe.remember(device, Probe::failed);
  } catch (const DeviceError&) {
  }
  return false;
}

inline bool passes(const Probe& probe, const Queue& queue, const DeviceInfo& device) {
  return passes_by([&] { return probe.run(queue); }, probe, device);
}

/// For the target as it is narrowed, since that decides on the instructions and the tiles.
inline bool passes_early_mma(Target target, const Queue& queue, const DeviceInfo& device) {
  target.early_mma = true;
  const ProductProbe products(target);
  if (products.size() == 0) return false;
  Probe remembered;
  for (unsigned index = 0; index < products.size(); ++index) remembered.body += products.source(index).text;
  const auto outcome = [&] {
    try {
      return products.run(queue) ? Probe::passed : Probe::failed;
    } catch (const DeviceError&) {  // a faulty kernel ends NVIDIA's context, which must not happen to each process
      return Probe::failed;
    }
  };
  return passes_by(outcome, remembered, device);
}

inline void add_nvidias(Target& target, int capability, const Queue& queue, const DeviceInfo& device) {
  const auto has = [&](const Probe& probe) { return passes(probe, queue, device); };
  if (has({shuffle})) target.ptx = capability < 80 || has(mma_probe()) ? capability : 75;
  target.wgmma = target.ptx == 90 && has({.body = warpgroup, .needs_sm_90a = true});
  target.joins = target.ptx >= 70 && has({ordering, std::string(ordering_by_ptx)});
  target.bulk_copies = target.wgmma && has(bulk_copy_probe());
  for (const int64_t kib : {224, 200, 96}) {
    if (kib << 10 > target.local_bytes && has({local_memory(kib << 10)})) target.local_bytes = kib << 10;
  }
}

}  // namespace fast_paths

KILN_INLINE Probe mma_probe() { return {fast_paths::mma}; }

KILN_INLINE Probe bulk_copy_probe() {
  return {fast_paths::bulk_copy, std::string(product_text::tensor_map_helper), true};
}

KILN_INLINE std::shared_future<void> wake_compiler(const Queue& queue, const ProgramBuilder& builder,
                                                   const DeviceInfo& device) {
  if (compute_capability(queue.device) == 0 || !Probe{fast_paths::shuffle}.recall(device)) return {};
  return in_background([&builder] {
    KernelSource source;
    source.text = "kernel void wake() {}";
    builder.build(std::array<const KernelSource*, 1>{&source});  // nobody asks for its error
  });
}

KILN_INLINE Target probed_target(const Queue& queue, const DeviceInfo& device, std::string_view narrowing) {
  using namespace fast_paths;
  require_self_test(queue, device);
  Target target = stated_target(queue.device);
  if (const int capability = compute_capability(queue.device)) add_nvidias(target, capability, queue, device);
  const bool coherent = device.kind == DeviceKind::cpu, ordered = target.joins;
  target.joins |= coherent && !target.gpu;
  target = narrowed(narrowed(target, tuned_shapes(device)), narrowing);
  target.joins = target.joins && (coherent || (ordered && target.gpu && target.ptx >= 70));
  target.homes = coherent && !target.gpu && target.compute_units > 1;
  target.early_mma = target.ptx >= 70 && target.ptx < 80 && passes_early_mma(target, queue, device);
  if (!target.gpu || target.ptx > 0) return target;  // vectors, or PTX, do what the next two would
  target.half_builtins = passes({halves, halves_by_builtins}, queue, device);
  target.sub_groups = states_sub_groups(queue.device) && passes({sub_groups, shuffle_by_sub_groups}, queue, device);
  return target;
}

}  // namespace kiln::detail
