// CLBlast's matrix product, with the tuning that it ships with, on the device that Kiln was timed on.
#include <clblast_c.h>

#include "../harness/bare_device.hpp"
#include "peer.hpp"

namespace bench {
namespace {

double gemm(const std::string& device_name) {
  constexpr size_t n = gemm_side;
  const BareDevice device(device_name);
  const Owned<cl_mem> a = device.buffer(n * n, 0.5F), b = device.buffer(n * n, 4), c = device.buffer(n * n, 0);
  cl_command_queue queue = device.queue();
  const auto call = [&] {
    require_success(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, n, n, n, 1, a.get(), 0,
                                 n, b.get(), 0, n, 0, c.get(), 0, n, &queue, nullptr),
                    "CLBlastSgemm");
  };
  const auto wait = [&] { device.finish(); };
  return time_peer(call, wait, 10);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_peer("CLBlast", {{"gemm_1024_f32", bench::gemm}}, argc, argv); }
