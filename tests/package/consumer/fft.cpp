#include <kiln/fft.hpp>

int main() { return kiln::allclose(kiln::fft::fft(kiln::array({1, 2})), kiln::array({3, -1})) ? 0 : 1; }
