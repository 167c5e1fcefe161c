// All that the compiler knows of a device.
#pragma once

#include <algorithm>
#include <cstdint>

namespace kiln::detail {

struct Target {
  bool gpu = true;             // GPU code shapes: many small work-items. Otherwise few, with loops and wide vectors
  bool own_math = false;       // the driver's builtins are slow, or give other bits at another vector width
  bool f64 = true;             // double precision exists
  bool fma = true;             // the hardware has it for f32. An emulated one is many times as slow
  bool half_builtins = false;  // vload_half and vstore_half_rte passed their probe
  bool sub_groups = false;     // so did shuffles within a sub-group
  int ptx = 0;                 // the compute capability (90 for 9.0) where inline PTX passed its probe; else 0
  bool early_mma = false;      // below 80, products of f16 passed their probe in the mma.sync of that capability
  bool wgmma = false;          // a program whose PTX is retargeted to sm_90a passed its probe
  bool bulk_copies = false;    // and so did a copy through a tensor map that the kernel itself makes
  bool joins = false;          // launches may be joined. A GPU's work-groups must be able to wait for earlier ones
  bool homes = false;          // a work-group runs on a thread of the host, and can tell which: see form/homes.hpp
  int compute_units = 132;     //
  int max_group_size = 1024;   // work-items in a work-group
  int sum_registers = 128;     // of 32 bits: the most that a work-item has for the sums of a product
  int vector_bytes = 16;       // the widest useful load
  int map_lanes = 16;          // the most elements in a vector of a GPU's map. `kiln tune` may lower this, and the next
  int row_team = 1024;         // the most work-items that share one of many rows
  int argument_bytes = 4096;   // of all of one kernel's arguments
  int argument_slot = 4;       // each counts for at least so many bytes. With 8, their number is bounded as OpenCL asks
  int64_t local_bytes = 48 << 10;  // local memory that one work-group may declare

  /// Whether mma.sync multiplies f16. From a `ptx` of 80 it takes bf16 and tf32 too.
  constexpr bool has_mma() const { return ptx >= 80 || (early_mma && ptx >= 70); }

  /// OpenCL promises 128 arguments where they have 1,024 bytes, and never more than 255.
  constexpr void count_arguments() {
    argument_slot = 8;
    argument_bytes = std::min(argument_bytes, 255 * argument_slot);
  }

  /// What an argument of `size` bytes takes of `argument_bytes`.
  constexpr int bytes_of_argument(int size) const { return std::max(size, argument_slot); }

  bool operator==(const Target&) const = default;
};

}  // namespace kiln::detail
