// How a work-item gets a word from the one whose number differs from its own in the bits of `gap`.
#pragma once

namespace kiln::detail {

inline constexpr const char* shuffle_by_ptx = R"(uint shuffle_xor(uint word, int gap) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(gap));
  return word;
}
)";

// `gap` is below shuffle_lanes(), which a compiler may choose for each kernel. AMD's driver has OpenCL's functions only
// for OpenCL C 2, and its newer GPUs permute within 32 lanes whatever the wave's size.
inline constexpr const char* shuffle_by_sub_groups = R"(#if defined(__AMDGCN__)
int shuffle_lanes(void) { return 32; }
uint shuffle_xor(uint word, int gap) {
  return as_uint(__builtin_amdgcn_ds_bpermute(((int)get_local_id(0) ^ gap) * 4, as_int(word)));
}
#elif defined(cl_intel_subgroups)
int shuffle_lanes(void) { return (int)get_max_sub_group_size(); }
uint shuffle_xor(uint word, int gap) { return intel_sub_group_shuffle_xor(word, (uint)gap); }
#else
int shuffle_lanes(void) { return (int)get_max_sub_group_size(); }
uint shuffle_xor(uint word, int gap) { return sub_group_shuffle_xor(word, (uint)gap); }
#endif
)";

}  // namespace kiln::detail
