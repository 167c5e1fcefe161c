#include <kiln/npz.hpp>

int main() {
  kiln::save_npz_compressed("arrays.npz", {{"x", kiln::array({1, 2, 3})}});
  return kiln::load_npz("arrays.npz").at("x").to_vector<int>() == std::vector{1, 2, 3} ? 0 : 1;
}
