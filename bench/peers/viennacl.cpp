// ViennaCL's OpenCL back end on the device that Kiln was timed on, for the workloads that its operators can state.
#include <viennacl/linalg/inner_prod.hpp>
#include <viennacl/linalg/prod.hpp>
#include <viennacl/matrix.hpp>
#include <viennacl/vector.hpp>

#include "../harness/bare_device.hpp"
#include "peer.hpp"

namespace bench {
namespace {

using namespace viennacl::linalg;
using Vector = viennacl::vector<float>;
using Matrix = viennacl::matrix<float>;

/// ViennaCL keeps its context to the end of the process, so this one is never released.
void open(const std::string& name) {
  static const BareDevice* device = nullptr;
  if (device != nullptr) return;
  device = new BareDevice(name);
  viennacl::ocl::setup_context(0, device->context(), device->id(), device->queue());
}

Vector filled(float value) { return viennacl::scalar_vector<float>(stream_length, value); }

double chain(const std::string& device) {
  open(device);
  const Vector a = filled(0.75F), b = filled(1), c = filled(1.25F);
  Vector y = filled(0), t = filled(0);
  const auto call = [&] {
    t = element_prod(a, b);
    t += c;
    y = element_prod(t, a);
    t = 0.5F * y - 0.5F * b;
    y = t + c;
  };
  return time_peer(call, viennacl::backend::finish);
}

double gelu(const std::string& device) {
  open(device);
  const Vector x = filled(0.75F);
  Vector y = filled(0), t = filled(0);
  const auto call = [&] {
    t = element_prod(x, x);
    y = element_prod(t, x);
    t = 0.79788456F * x + (0.79788456F * 0.044715F) * y;
    y = element_tanh(t);
    t = element_prod(x, y);
    y = 0.5F * x + 0.5F * t;
  };
  return time_peer(call, viennacl::backend::finish);
}

double sum_sq_diff(const std::string& device) {
  open(device);
  const Vector a = filled(0.75F), b = filled(1);
  Vector t = filled(0);
  viennacl::scalar<float> total = 0;
  const auto call = [&] {
    t = a - b;
    total = inner_prod(t, t);
  };
  return time_peer(call, viennacl::backend::finish);
}

double gemm(const std::string& device) {
  open(device);
  const Matrix a = viennacl::scalar_matrix<float>(gemm_side, gemm_side, 0.5F);
  const Matrix b = viennacl::scalar_matrix<float>(gemm_side, gemm_side, 4);
  Matrix c(gemm_side, gemm_side);
  return time_peer([&] { c = prod(a, b); }, viennacl::backend::finish, 10);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  const PeerWorkloads workloads{
      {"chain", chain}, {"gelu", gelu}, {"sum_sq_diff", sum_sq_diff}, {"gemm_1024_f32", gemm}};
  return run_peer("ViennaCL", workloads, argc, argv);
}
