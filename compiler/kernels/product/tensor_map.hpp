// Hopper's bulk copies: the tensor maps that describe their sources, and the mbarriers that tell of their arrival.
//
// OpenCL has no call that makes a tensor map. So a warp drafts one in 128 bytes of local memory, and publishes it in
// global memory. All of its lanes run each MAP_ macro. Addresses in local memory are numbers.
#pragma once

#include <string_view>

namespace kiln::detail::product_text {

/// A wait for an mbarrier is bounded, so that a copy that never arrives is an error and not a hang.
inline constexpr std::string_view tensor_map_helper = R"(#define MAP_SET(draft, field, value) \
  if (get_local_id(0) % 32 == 0) asm volatile("//sm_90a tensormap.replace.tile." field ";" :: "r"(draft), value : "memory")
#define MAP_START(draft, first, axes, element_bytes) \
  asm volatile("st.shared.b32 [%0], 0; bar.warp.sync -1;" :: "r"(draft + (uint)get_local_id(0) % 32 * 4) : "memory"); \
  MAP_SET(draft, "global_address.shared::cta.b1024.b64 [%0], %1", "l"((ulong)(first))); \
  MAP_SET(draft, "rank.shared::cta.b1024.b32 [%0], %1", "n"(axes - 1)); \
  MAP_SET(draft, "elemtype.shared::cta.b1024.b32 [%0], %1", "n"(element_bytes / 2))
#define MAP_SWIZZLE(draft) MAP_SET(draft, "swizzle_mode.shared::cta.b1024.b32 [%0], %1", "n"(3))
#define MAP_AXIS(draft, axis, size, box) \
  MAP_SET(draft, "global_dim.shared::cta.b1024.b32 [%0], " #axis ", %1", "r"((int)(size))); \
  MAP_SET(draft, "box_dim.shared::cta.b1024.b32 [%0], " #axis ", %1", "r"((int)(box))); \
  MAP_SET(draft, "element_stride.shared::cta.b1024.b32 [%0], " #axis ", %1", "r"(1))
#define MAP_STRIDE(draft, below, bytes) \
  MAP_SET(draft, "global_stride.shared::cta.b1024.b64 [%0], " #below ", %1", "l"((ulong)(bytes)))
#define MAP_FINISH(draft, map) asm volatile("bar.warp.sync -1;\n" \
  "//sm_90a tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%1], [%0], 128;\n" \
  "//sm_90a fence.proxy.tensormap::generic.acquire.gpu [%1], 128;\n" \
  "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.warp.sync -1;" :: "r"(draft), "l"(map) : "memory")

static inline __attribute__((always_inline)) void mbarrier_start(uint at, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async.shared::cta;" :: "r"(at), "r"(arrivals) : "memory");
}
static inline __attribute__((always_inline)) void mbarrier_arrive(uint at) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at) : "memory");
}
static inline __attribute__((always_inline)) void mbarrier_expect(uint at, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at), "r"(bytes) : "memory");
}
static inline __attribute__((always_inline)) void mbarrier_await(uint at, int parity) {
  asm volatile("{ .reg .pred p; .reg .u32 n; mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @p bra done; mov.u32 n, 0;\n"
               "again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @p bra done;\n"
               "add.u32 n, n, 1; setp.lt.u32 p, n, 4000000; @p bra again; trap; done: }" :: "r"(at), "r"(parity) : "memory");
}
)";

}  // namespace kiln::detail::product_text
