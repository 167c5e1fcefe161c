#pragma once

#include <algorithm>
#include <unordered_set>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/form/homes.hpp"
#include "../cache/writer.hpp"
#include "../host/digest.hpp"
#include "../host/text.hpp"
#include "../opencl/host_room.hpp"
#include "../profile/counters.hpp"
#include "../profile/stage.hpp"
#include "../settings/settings.hpp"
#include "kernel_cache.hpp"
#include "pocl_gate.hpp"

namespace kiln::detail {
namespace kernel_cache {

inline constexpr size_t most_kernels = 4096;  // past this, those that no plan holds are dropped
inline constexpr size_t most_in_a_program = 16;

inline void announce(const KernelSource& source, std::string_view id, std::string_view how, double seconds) {
  if (logs(Topic::compile)) log_line(formatted("{} {:.8} {} in {}", how, id, source.name, format_seconds(seconds)));
  if (logs(Topic::source)) log_line(formatted("source of {:.8}\n{}", id, program_text(source)));
}

inline void store(const CacheFolder& folder, const std::string& program, std::vector<CacheEntry> entries) {
  const std::string id = digest({program});
  if (!folder.write(id, "program", program)) throw FileError(formatted("cannot write to {}", text_of(folder.path())));
  for (CacheEntry& entry : entries) {
    entry.program = id;
    write_entry(folder, entry);
  }
  folder.keep_within(cache_limit());
}

inline void count_load(const CacheFolder& folder, const std::string& id) {
  auto entry = read_entry(folder, id);
  if (!entry) return;
  ++entry->loads;
  entry->last_used = seconds_since_1970();
  write_entry(folder, *entry);
}

}  // namespace kernel_cache

KILN_INLINE std::string fetch_binary(cl_program program, const Toolchain& toolchain) {
  const auto halted = is_pocl(toolchain.platform) ? halt_pocl() : std::unique_lock<std::shared_mutex>();
  if (halted) require_host_room(256 + 128, "give a binary");  // a buffer that PoCL takes unchecked, and its compiler
  StageTimer timer(Stage::compile);                           // which is what PoCL does, when it is asked for a binary
  timer.set_count(0);
  return binary_of(program);
}

KILN_INLINE KernelCache::KernelCache(const ProgramBuilder& builder, const DeviceInfo& device, Kept kept)
    : builder_(builder), toolchain_{device.name, device.platform, device.driver, builder.options()}, kept_(kept) {}

KILN_INLINE std::vector<std::shared_ptr<Kernel>> KernelCache::get(std::span<const KernelSource> sources) {
  std::vector<Request> requests;
  std::vector<std::shared_ptr<Kernel>> kernels;
  for (const KernelSource& source : sources) {
    requests.push_back({&source, kernel_key(toolchain_, source)});
    kernels.push_back(find(requests.back().id));
  }
  if (std::ranges::count(kernels, nullptr) == 0) return kernels;

  const std::lock_guard lock(providing_);
  forget_unused();
  provide(requests);
  for (size_t i = 0; i < kernels.size(); ++i) kernels[i] = find(requests[i].id);
  return kernels;
}

KILN_INLINE int64_t KernelCache::count_unbuilt(std::span<const KernelSource> sources) {
  const std::optional<CacheFolder> folder = CacheFolder::open();
  std::vector<std::string> unbuilt;
  for (const KernelSource& source : sources) {
    std::string id = kernel_key(toolchain_, source);
    if (find(id) || std::ranges::count(unbuilt, id) > 0 || (folder && read_entry(*folder, id))) continue;
    unbuilt.push_back(std::move(id));
  }
  return std::ssize(unbuilt);
}

KILN_INLINE std::shared_ptr<Kernel> KernelCache::find(const std::string& id) {
  const std::lock_guard lock(finding_);
  const auto found = kernels_.find(id);
  return found == kernels_.end() ? nullptr : found->second;
}

KILN_INLINE void KernelCache::add(const Request& request, const SharedProgram& program, const std::string& function) {
  auto kernel = std::make_shared<Kernel>();
  kernel->id = request.id;
  kernel->name = request.source->name;
  kernel->function = function;
  kernel->group_size = static_cast<size_t>(request.source->group_size);
  kernel->packed = request.source->packed;
  kernel->program = program;
  kernel->handle = create("clCreateKernel", clCreateKernel, program.get(), function.c_str());
  if (request.source->homes > 0) give_homes(*kernel, request.source->homes);
  const std::lock_guard lock(finding_);
  kernels_.emplace(request.id, std::move(kernel));
}

KILN_INLINE void KernelCache::give_homes(Kernel& kernel, int count) {
  if (!homes_) {
    std::vector<uint32_t> words(homes::words);
    words[0] = static_cast<uint32_t>(count);
    const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
    homes_ = create("clCreateBuffer", clCreateBuffer, builder_.context(), flags, std::span(words).size_bytes(),
                    words.data());
  }
  cl_mem memory = homes_.get();
  check(clSetKernelArg(kernel.handle.get(), kernel.first_argument++, sizeof(cl_mem), &memory), "clSetKernelArg");
}

KILN_INLINE void KernelCache::clear_homes(cl_command_queue commands) const {
  constexpr uint32_t zero = 0;
  check(clEnqueueFillBuffer(commands, homes_.get(), &zero, sizeof zero, homes::used_up * sizeof zero,
                            (homes::words - homes::used_up) * sizeof zero, 0, nullptr, nullptr),
        "clEnqueueFillBuffer");
}

KILN_INLINE void KernelCache::forget_unused() {
  const std::lock_guard lock(finding_);
  if (kernels_.size() < kernel_cache::most_kernels) return;
  std::erase_if(kernels_, [](const auto& item) { return item.second.use_count() == 1; });
  std::erase_if(loaded_, [](const auto& item) { return item.second.expired(); });
}

KILN_INLINE void KernelCache::provide(std::span<const Request> requests) {
  const std::optional<CacheFolder> folder = CacheFolder::open();
  std::unordered_set<std::string_view> seen;
  std::vector<Request> together;
  for (const Request& request : requests) {
    if (!seen.insert(request.id).second || find(request.id) || (folder && load(*folder, request))) continue;
    if (request.source->kind == "custom") {  // a user's macros must reach no other kernel
      compile({&request, 1});
    } else {
      together.push_back(request);
    }
  }
  if (!together.empty()) compile_together(together);
}

KILN_INLINE bool KernelCache::load(const CacheFolder& folder, const Request& request) {
  StageTimer timer(Stage::load);
  timer.set_count(0);
  const int64_t start = now_nanoseconds();
  const auto entry = read_entry(folder, request.id);
  if (!entry) return false;
  try {
    SharedProgram program = loaded_[entry->program].lock();
    if (!program) {
      const auto payload = folder.read(entry->program, "program");
      if (!payload) return false;
      const auto recipe = recipe_in(*payload);
      loaded_[entry->program] = program = recipe ? builder_.build_text(*recipe) : builder_.load(*payload);
    }
    add(request, program, entry->function);
  } catch (const DeviceError&) {  // the driver may turn down its own binary
    return false;
  }
  ++counters().disk_hits;
  timer.set_count(1);
  kernel_cache::announce(*request.source, request.id, "load", seconds_since(start));
  write_later([folder, id = request.id] { kernel_cache::count_load(folder, id); });
  return true;
}

// Most of a small compile is fixed cost, so one program is several times quicker than one for each kernel. But
// NVIDIA's compiler takes longer for each kernel of a very large one.
KILN_INLINE void KernelCache::compile_together(std::span<const Request> requests) {
  constexpr size_t most = kernel_cache::most_in_a_program;
  for (; requests.size() > most; requests = requests.subspan(most)) compile_together(requests.first(most));
  try {
    compile(requests);
  } catch (const DeviceError&) {
    if (requests.size() == 1) throw;
    // Alone, the error shows the one kernel at fault.
    for (const Request& request : requests) {
      if (!find(request.id)) compile({&request, 1});
    }
  }
}

KILN_INLINE void KernelCache::compile(std::span<const Request> requests) {
  StageTimer timer(Stage::compile);
  timer.set_count(std::ssize(requests));
  const int64_t start = now_nanoseconds();
  std::vector<const KernelSource*> sources;
  for (const Request& request : requests) sources.push_back(request.source);
  const SharedProgram program = builder_.build(sources);

  CacheEntry entry;
  entry.toolchain = toolchain_;
  entry.build_log = builder_.log_of(program.get());
  entry.compile_seconds = seconds_since(start) / static_cast<double>(requests.size());
  entry.created = entry.last_used = seconds_since_1970();
  std::vector<CacheEntry> entries;
  for (size_t i = 0; i < requests.size(); ++i) {
    entry.id = requests[i].id;
    entry.source = *sources[i];
    entry.function = function_name(sources, i);
    add(requests[i], program, entry.function);
    ++counters().compiles;
    kernel_cache::announce(entry.source, entry.id, "compile", entry.compile_seconds);
    entries.push_back(entry);
  }
  auto folder = CacheFolder::open();
  if (!folder) return;
  std::string recipe = kept_ == Kept::recipes ? as_recipe(toolchain_, builder_.text_of(sources)) : "";
  write_later([folder = std::move(*folder), program, recipe = std::move(recipe), entries = std::move(entries)] {
    kernel_cache::store(folder, recipe.empty() ? fetch_binary(program.get(), entries[0].toolchain) : recipe, entries);
  });
}

}  // namespace kiln::detail
