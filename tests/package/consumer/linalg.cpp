#include <kiln/linalg.hpp>

int main() {
  const kiln::Array a = kiln::array({4.0F, 0.0F, 0.0F, 9.0F}, {2, 2});
  return kiln::linalg::eigvalsh(kiln::linalg::cholesky(a)).to_vector<float>() == std::vector{2.0F, 3.0F} ? 0 : 1;
}
