#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_set>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../settings/settings.hpp"
#include "host_room.hpp"
#include "program.hpp"

namespace kiln::detail {
namespace program {

/// Clang warns that a vector wider than the processor's registers is passed to a function in memory. That is harmless,
/// since the driver compiles both sides for one processor, so it is the one warning that a strict build lets through.
inline constexpr const char* allow_wide_vectors = R"(#ifdef __has_warning
#if __has_warning("-Wpsabi")
#pragma clang diagnostic ignored "-Wpsabi"
#endif
#endif
)";

inline constexpr std::string_view sm_90 = ".target sm_90";

/// The compiler passes this on to the assembler for sm_90, which refuses it.
inline constexpr const char* only_for_sm_90a = R"(
kernel void only_for_sm_90a() { asm volatile("wgmma.fence.sync.aligned;"); }
)";

inline constinit std::atomic<bool> any_built = false;

inline std::string renamed(Sources sources, size_t index, const std::string& symbol) {
  return sources.size() == 1 ? symbol : formatted("{}_k{}", symbol, index);
}

/// Two kernels of one program may have the same name, so the preprocessor gives each its own.
inline std::string with_unique_symbols(Sources sources, size_t index) {
  const KernelSource& source = *sources[index];
  if (sources.size() == 1) return source.text;
  std::string before, after;
  const auto rename = [&](const std::string& symbol) {
    before += formatted("#define {} {}\n", symbol, renamed(sources, index, symbol));
    after += formatted("\n#undef {}", symbol);
  };
  rename(source.name);
  std::ranges::for_each(source.symbols, rename);
  return before + source.text + after + '\n';
}

}  // namespace program

KILN_INLINE std::string program_text(Sources sources) {
  std::string text = "#pragma OPENCL FP_CONTRACT OFF\n";
  if (std::ranges::any_of(sources, &KernelSource::needs_f64)) text += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
  const auto append = [&](const std::string& part) {
    text.append("\n").append(part).append(part.ends_with('\n') ? "" : "\n");
  };
  std::unordered_set<std::string_view> written;
  for (const KernelSource* source : sources) {
    for (const std::string& helper : source->helpers) {
      if (written.insert(helper).second) append(helper);
    }
  }
  for (size_t i = 0; i < sources.size(); ++i) append(program::with_unique_symbols(sources, i));
  return text;
}

KILN_INLINE std::string program_text(const KernelSource& source) { return program_text(std::array{&source}); }

KILN_INLINE std::string function_name(Sources sources, size_t index) {
  return program::renamed(sources, index, sources[index]->name);
}

KILN_INLINE std::string retarget_to_sm_90a(std::string ptx) {
  constexpr std::string_view target = program::sm_90, prefix = "//sm_90a ";
  const size_t found = ptx.find(target);
  if (found == std::string::npos) throw BuildError("the driver's binary is not PTX for sm_90, so it cannot hold wgmma");
  if (ptx[found + target.size()] != 'a') ptx.insert(found + target.size(), 1, 'a');
  for (size_t at = 0; (at = ptx.find(prefix, at)) != std::string::npos;) {
    ptx.replace(at, prefix.size(), prefix.size(), ' ');
  }
  for (size_t at = 0; (at = ptx.find("//maxnreg", at)) != std::string::npos; at = ptx.find('\n', at)) {
    const std::string directive = " ." + ptx.substr(at + 2, ptx.find('\n', at) - at - 2);
    ptx.insert(ptx.find(')', ptx.rfind(".entry", at)) + 1, directive);
    at += directive.size();
  }
  return ptx;
}

KILN_INLINE std::string binary_of(cl_program program) {
  // A program has a binary for each device of its context, and an adopted context may have several. One is built.
  std::vector<size_t> sizes(query<cl_uint>(clGetProgramInfo, program, CL_PROGRAM_NUM_DEVICES));
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizes.size() * sizeof(size_t), sizes.data(), nullptr),
        "clGetProgramInfo");
  std::vector<std::string> binaries(sizes.size());
  std::vector<char*> places;
  for (size_t i = 0; i < sizes.size(); ++i) {
    binaries[i].resize(sizes[i]);
    places.push_back(binaries[i].data());
  }
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, places.size() * sizeof(char*), places.data(), nullptr),
        "clGetProgramInfo");
  const auto built = std::ranges::find_if(binaries, [](const std::string& binary) { return !binary.empty(); });
  if (built == binaries.end()) throw DeviceError("the OpenCL driver gives no binary of its programs");
  return std::move(*built);
}

KILN_INLINE ProgramBuilder::ProgramBuilder(const Queue& queue)
    : queue_(queue), strict_(strict_builds()), options_(strict_ ? "-cl-std=CL1.2 -Werror" : "-cl-std=CL1.2 -w") {
  const auto floats = query<cl_device_fp_config>(clGetDeviceInfo, queue.device, CL_DEVICE_SINGLE_FP_CONFIG);
  if (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
}

KILN_INLINE Owned<cl_program> ProgramBuilder::build(Sources sources) const {
  const std::string text = text_of(sources);
  // NVIDIA's compiler targets sm_90 and so refuses wgmma, but its loader takes PTX for sm_90a.
  if (std::ranges::any_of(sources, &KernelSource::needs_sm_90a)) return load(retarget_to_sm_90a(ptx_of(text)));
  return build_text(text);
}

// The machine code for sm_90 would be thrown away. So the assembler is made to stop at once, which leaves the PTX.
KILN_INLINE std::string ProgramBuilder::ptx_of(const std::string& text) const {
  const auto stopped = from_text(text + program::only_for_sm_90a);
  clBuildProgram(stopped.get(), 1, &queue_.device, options_.c_str(), nullptr, nullptr);
  try {
    if (std::string ptx = binary_of(stopped.get()); ptx.find(program::sm_90) != std::string::npos) return ptx;
  } catch (const DeviceError&) {  // the source is at fault, or this driver keeps nothing of a build that failed
  }
  return binary_of(build_text(text).get());
}

KILN_INLINE std::string ProgramBuilder::text_of(Sources sources) const {
  return (strict_ ? program::allow_wide_vectors : "") + program_text(sources);
}

KILN_INLINE Owned<cl_program> ProgramBuilder::from_text(std::string_view text) const {
  // PoCL 3 takes 116 MiB for its first program, and 6 for a later one.
  require_host_room(program::any_built ? 16 : 128, "compile");
  const char* start = text.data();
  const size_t size = text.size();
  return create("clCreateProgramWithSource", clCreateProgramWithSource, queue_.context.get(), 1U, &start, &size);
}

KILN_INLINE Owned<cl_program> ProgramBuilder::build_text(std::string_view text) const {
  auto built = from_text(text);
  compile(built.get(), text);
  program::any_built = true;
  return built;
}

KILN_INLINE Owned<cl_program> ProgramBuilder::load(std::string_view binary) const {
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  auto loaded = create("clCreateProgramWithBinary", clCreateProgramWithBinary, queue_.context.get(), 1U, &queue_.device,
                       &size, &start, nullptr);
  compile(loaded.get(), "(a binary)");
  return loaded;
}

KILN_INLINE std::string ProgramBuilder::log_of(cl_program program) const {
  return query_text(clGetProgramBuildInfo, program, queue_.device, CL_PROGRAM_BUILD_LOG);
}

KILN_INLINE void ProgramBuilder::compile(cl_program program, std::string_view source) const {
  const cl_int status = clBuildProgram(program, 1, &queue_.device, options_.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return;
  const std::string message = formatted("a kernel failed to build, with {}. The compiler said:\n{}\n\nThe source:\n{}",
                                        status_name(status), log_of(program), source);
  if (is_shortage(status) || status == CL_OUT_OF_RESOURCES) throw DeviceError(message);
  throw BuildError(message);  // NVIDIA's driver has codes of its own for this
}

}  // namespace kiln::detail
