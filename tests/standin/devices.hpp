// The devices that the stand-in driver poses as, by what their own drivers state.
#pragma once

#include <CL/cl.h>

#include <array>
#include <string_view>

namespace standin {

struct Model {
  std::string_view key;  // as in STANDIN_DEVICE
  const char* name;
  const char* platform;
  cl_device_type type;
  cl_uint units;
  cl_uint float_lanes;
  size_t group_size;
  size_t argument_bytes;
  cl_ulong local_kib;
  cl_ulong memory_gib;
  cl_uint capability;  // NVIDIA's, as 90 for 9.0; or 0
};

inline constexpr std::array<Model, 4> models{{
    {"cpu", "Stand-in AVX-512 CPU", "Portable Computing Language", CL_DEVICE_TYPE_CPU, 8, 16, 4096, 1024, 1024, 64, 0},
    {"gpu", "Stand-in GPU", "Stand-in", CL_DEVICE_TYPE_GPU, 60, 1, 256, 1024, 64, 64, 0},
    // KILN_TARGET can narrow it to any of the named targets. It alone has sub-groups.
    {"large", "Stand-in large GPU", "Stand-in", CL_DEVICE_TYPE_GPU, 1024, 1, 1024, 4096, 64, 64, 0},
    // It states 48 KiB of local memory. Probes find the rest, and PTX and wgmma.
    {"h100", "NVIDIA H100 80GB HBM3", "NVIDIA CUDA", CL_DEVICE_TYPE_GPU, 132, 1, 1024, 4352, 48, 80, 90},
}};

}  // namespace standin
