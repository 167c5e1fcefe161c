// What the compiler assumes of devices beyond what a Target says, and where each number comes from.
//
// The GPU is an NVIDIA H100 or H200, and the CPU has 512-bit vectors. Other devices get the same numbers, which decide
// only how work is cut up. An "estimate" is a number for which no measurement is on record.
#pragma once

#include <algorithm>
#include <cstdint>

#include "target.hpp"

namespace kiln::detail::hardware {

// ---- A GPU's compute unit

/// Work-items that run in step, 32-bit registers in all and of one work-item, and the work-items that it holds at once.
/// From NVIDIA's Hopper Tuning Guide.
inline constexpr int warp = 32, unit_registers = 65536, item_registers = 255, resident_items = 64 * warp;

/// Its warps are dealt to so many partitions, each with a share of the registers, and a work-item gets its registers in
/// multiples of so many. From NVIDIA's occupancy calculator, cuda_occupancy.h.
inline constexpr int partitions = 4, register_granule = 8;

/// The most work-items of a work-group. From NVIDIA's CUDA C++ Programming Guide.
inline constexpr int group_items = 1024;

/// The work-groups that it is given at most, where each can loop over further tasks. An estimate.
inline constexpr int most_groups_a_unit = 1024;

/// The work-items that keep it busy. An estimate.
inline constexpr int filling_items = resident_items / 2;
constexpr int64_t filling(const Target& target) { return int64_t{filling_items} * target.compute_units; }

/// The 32-bit registers in which a work-item may keep data where the GPU is not NVIDIA's. An estimate.
inline constexpr int portable_spare_registers = 32;

/// The 32-bit registers that a product's sums can take before some spill to memory. Estimates.
constexpr int sum_registers(const Target& target) { return std::min(target.sum_registers, target.ptx > 0 ? 128 : 64); }

/// The same on Intel's GPUs, from Gen9 to Arc. Their compiler spills a tile with twice as many.
inline constexpr int intel_sum_registers = 32;

/// The 32-bit words that it reads in a cycle from local memory, one from each bank, and from the cache, an estimate.
inline constexpr int local_words_a_cycle = 32, cache_words_a_cycle = 12;

/// The fewest cycles of a turn of a short loop: of multiply-adds, and of loads from the cache. Estimates.
inline constexpr int multiply_turn_cycles = 6, load_turn_cycles = 40;

/// The least bytes that it moves between its caches. NVIDIA's sector.
inline constexpr int sector_bytes = 32;

/// The cycles for which a work-item waits for a load from memory. An estimate.
inline constexpr int load_cycles = 600;

/// The nanoseconds in which it gets 128 bytes from the cache: if they start on a sector of 32, and if not. Estimates,
/// made to suit the times of wgmma's tiles.
inline constexpr double aligned_fetch_nanoseconds = 1.35, straddling_fetch_nanoseconds = 2.2;

/// The multiply-adds of f16 or bf16 that its tensor cores reach in a cycle: two thirds of the data sheets' peak.
constexpr int tensor_multiply_adds(const Target& target) { return target.wgmma ? 1400 : 700; }

/// For time tiles: the cycles between two kernels, and of a barrier with the reads behind it; the bytes that it gets
/// from the cache in a cycle; and a work-item's registers beside its cells. Estimates, made to suit times on an H200.
namespace stencil {
inline constexpr double launch_gap_cycles = 4500, barrier_cycles = 60, cache_bytes_a_cycle = 24;
inline constexpr int64_t other_registers = 48;
}  // namespace stencil

// ---- A CPU's core

/// Its prefetcher stops at the end of a page, which has so many bytes on x86-64.
inline constexpr int page_bytes = 4096;

/// The bytes of a line of its caches, and of the nearest of those, on most of x86-64.
inline constexpr int line_bytes = 64, nearest_cache_bytes = 32 << 10;

/// The columns that a work-item folds together: it reads a page of each row before it skips to the next.
inline constexpr int cpu_columns = page_bytes / 4;

/// The 32-bit words that its own cache holds, and that it reads in a cycle from there and from the shared one.
/// Estimates.
inline constexpr int own_cache_words = 1 << 18, own_cache_words_a_cycle = 8, shared_cache_words_a_cycle = 2;

/// The work-groups for each core with which all cores end at about the same time. An estimate.
inline constexpr int groups_a_core = 8;

/// The elements of a work-group: enough to repay its start, and few enough to share the work evenly. Estimates.
inline constexpr int least_cpu_share = 2048, most_cpu_share = 1 << 17;

/// Work that takes a core as long as so many launches is no quicker on several, which have to wake and fetch it. From a
/// stencil of 256 x 256 on PoCL 3.1.
inline constexpr int launches_on_one_core = 2;

// ---- Either

/// The clock of a compute unit under load. Estimates.
constexpr int cycles_in_10_nanoseconds(bool gpu) { return gpu ? 17 : 20; }

/// The f32 multiply-adds of a compute unit in a cycle: a warp's in each partition, or one vector's.
constexpr int lanes(bool gpu) { return gpu ? partitions * warp : 16; }

/// A compute unit's share of the bytes that memory moves in a cycle, from a copy on an H100 and on two cores of a Xeon.
constexpr int memory_bytes_a_cycle(bool gpu) { return gpu ? 13 : 4; }

/// So many times as much from a cache that all units share. An estimate.
inline constexpr int cache_speedup = 3;

/// Its share of the bytes that stay in a cache from one kernel to the next. Estimates.
constexpr int cached_bytes(bool gpu) { return gpu ? 128 << 10 : 1 << 20; }

/// Its share of an array so large that not to store it is worth some time. An estimate.
inline constexpr int burdensome_bytes = 4 << 20;

/// The nanoseconds in which a compute unit writes a partial sum, reads it again and adds it. An estimate.
inline constexpr double partial_sum_nanoseconds = 0.2;

/// What one more launch costs. It was measured at 5.0 us on an H100 with driver 580, and at 6 to 10 us on PoCL 3.1.
struct LaunchCost {
  double nanoseconds;  // in the products' fitted table
  int64_t cycles;      // elsewhere
};

constexpr LaunchCost launch_cost(const Target& target) {
  return target.gpu ? LaunchCost{4000, 8500} : LaunchCost{15000, 30000};
}

/// So many values are passed as one struct. For each argument, NVIDIA's driver 580 takes 0.05 us more over a launch.
inline constexpr int values_worth_packing = 12;

/// The elements that a GPU's compute unit reduces in about the time of a launch. An estimate.
inline constexpr int64_t elements_in_a_launch = 16384;

}  // namespace kiln::detail::hardware
