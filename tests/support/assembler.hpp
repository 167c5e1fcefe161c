// NVIDIA's machine code without its driver: Clang and libclc make PTX, and NVIDIA's ptxas assembles that.
#pragma once

#include <fmt/format.h>

#include <compiler/base/source_text.hpp>
#include <compiler/base/target.hpp>
#include <regex>
#include <runtime/opencl/program.hpp>

#include "process.hpp"

namespace kiln::test {

/// What ptxas says of a kernel.
struct Assembly {
  std::string log;
  int stack_bytes = 0;      // of a work-item: registers that spill, and arrays that cannot be in registers
  bool serialised = false;  // ptxas waits for a wgmma where the kernel does not
};

/// Paths, which may lead nowhere.
struct Assembler {
  std::string clang, libclc, ptxas;

  bool installed() const {
    using std::filesystem::exists;
    return exists(clang) && exists(libclc) && exists(ptxas);
  }

  Assembly assemble(const detail::KernelSource& source, const detail::Target& target) const;
};

/// What a tool prints on its standard error. Throws that if it fails.
inline std::string log_of(const std::vector<std::string>& words) {
  const Outcome outcome = run(words);
  if (outcome.status != 0) throw std::runtime_error(fmt::format("{} failed:\n{}", words[0], outcome.err));
  return outcome.err;
}

inline Assembly Assembler::assemble(const detail::KernelSource& source, const detail::Target& target) const {
  const ScratchFolder folder;
  const std::string text = folder.path / "kernel.cl", ptx = folder.path / "kernel.ptx";
  overwrite(text, detail::program_text(source));
  // clang-format off
  log_of({clang, "--target=nvptx64-nvidia-nvcl", fmt::format("-march=sm_{}", target.ptx), "-nogpulib",
          "-Xclang", "-target-feature", "-Xclang", "+ptx78", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", libclc,
          "-cl-std=CL1.2", "-fasm", "-w", "-O2", "-S", "-o", ptx, text});
  // clang-format on

  // Tensor maps need PTX 8.3, which Clang 16 does not know. Only for sm_90a does ptxas allow over 48 KiB of local
  // memory.
  const std::string later =
      detail::replaced(contents_of(ptx), ".version 7.8", target.wgmma ? ".version 8.3" : ".version 8.0");
  overwrite(ptx, target.wgmma ? detail::retarget_to_sm_90a(later) : later);

  // Clang leaves the work-group's size out of the PTX, and that decides how many registers a work-item may have.
  const std::string log =
      log_of({ptxas, fmt::format("--gpu-name=sm_{}{}", target.ptx, target.wgmma ? "a" : ""),
              fmt::format("--maxntid={}", source.group_size), "--verbose", "-o", folder.path / "kernel.cubin", ptx});
  std::smatch stack;
  if (!std::regex_search(log, stack, std::regex(source.name + R"(\s+(\d+) bytes stack frame)"))) {
    throw std::runtime_error("ptxas does not say what spills:\n" + log);
  }
  return {log, std::stoi(stack[1]), std::regex_search(log, std::regex("instructions are serialized|wait is injected"))};
}

}  // namespace kiln::test
