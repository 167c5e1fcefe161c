// A device's built kernels: found in memory, else loaded from disk, else compiled.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "../cache/entry.hpp"
#include "../opencl/device_info.hpp"
#include "../opencl/program.hpp"

namespace kiln::detail {

using SharedProgram = std::shared_ptr<std::remove_pointer_t<cl_program>>;

struct Kernel : std::enable_shared_from_this<Kernel> {
  std::string id, name, function;  // the last is its name in the program
  size_t group_size = 1;
  cl_uint first_argument = 0;  // the parameter that takes it; 1 after the homes
  std::vector<bool> packed;    // as in its source
  SharedProgram program;
  Owned<cl_kernel> handle;
  Owned<cl_mem> table;               // see Context::with_table()
  std::atomic<bool> proven = false;  // the driver has taken a launch of it

  // The courier's thread writes these while the program's reads the others.
  alignas(64) std::mutex mutex;  // from the first argument to the enqueue, since arguments are state of the cl_kernel
  std::vector<std::optional<uint64_t>> arguments;  // that it holds
  std::vector<std::byte> values;                   // the packed ones
  uint64_t buffers_released = 0;                   // when those were set
};

/// A program's binary. For PoCL that is a second compile, during which it runs nothing.
KILN_INLINE std::string fetch_binary(cl_program program, const Toolchain& toolchain);

class KernelCache {
 public:
  /// What is written to disk of a program: see as_recipe().
  enum class Kept : uint8_t { binaries, recipes };

  KILN_INLINE KernelCache(const ProgramBuilder& builder, const DeviceInfo& device, Kept kept);

  KILN_INLINE std::vector<std::shared_ptr<Kernel>> get(std::span<const KernelSource> sources);

  /// How many of these are neither in memory nor on disk.
  KILN_INLINE int64_t count_unbuilt(std::span<const KernelSource> sources);

  /// Of a cache that has given homes to a kernel. A launch that the device did not finish may have left them at
  /// anything.
  KILN_INLINE void clear_homes(cl_command_queue commands) const;

 private:
  struct Request {
    const KernelSource* source;
    std::string id;
  };

  KILN_INLINE std::shared_ptr<Kernel> find(const std::string& id);
  KILN_INLINE void add(const Request& request, const SharedProgram& program, const std::string& function);
  KILN_INLINE void give_homes(Kernel& kernel, int count);
  KILN_INLINE void forget_unused();
  KILN_INLINE void provide(std::span<const Request> requests);
  KILN_INLINE bool load(const CacheFolder& folder, const Request& request);
  KILN_INLINE void compile_together(std::span<const Request> requests);
  KILN_INLINE void compile(std::span<const Request> requests);

  const ProgramBuilder& builder_;
  const Toolchain toolchain_;
  const Kept kept_;

  std::mutex finding_;  // over kernels_, and never held during a call to the driver's compiler
  std::unordered_map<std::string, std::shared_ptr<Kernel>> kernels_;

  // Drivers compile one program at a time anyway; taking turns here makes threads that miss on one kernel share it.
  std::mutex providing_;
  std::unordered_map<std::string, SharedProgram::weak_type> loaded_;  // by the id of the program file
  Owned<cl_mem> homes_;                                               // see compiler/form/homes.hpp
};

}  // namespace kiln::detail
