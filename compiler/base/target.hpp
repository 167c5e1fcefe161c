// All that the compiler knows of a device.
#pragma once

#include <cstdint>

namespace kiln::detail {

struct Target {
  bool gpu = true;                 // GPU code shapes: many small work-items. Otherwise few, with loops and wide vectors
  bool own_math = false;           // the driver's builtins are slow, or give other bits at another vector width
  bool f64 = true;                 // double precision exists
  int ptx = 0;                     // the compute capability (90 for 9.0) where inline PTX passed its probe; else 0
  bool wgmma = false;              // a program whose PTX is retargeted to sm_90a passed its probe
  int compute_units = 132;         //
  int max_group_size = 1024;       // work-items in a work-group
  int vector_bytes = 16;           // the widest useful load
  int argument_bytes = 4096;       // of all of one kernel's arguments
  int64_t local_bytes = 48 << 10;  // local memory that one work-group may declare

  bool operator==(const Target&) const = default;
};

}  // namespace kiln::detail
