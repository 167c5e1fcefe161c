#include "other.hpp"

kiln::Array evaluated_elsewhere(const kiln::Array& x) {
  const kiln::Array y = tanh(x) * 2;
  kiln::eval(y);
  return y;
}

kiln::Device device_elsewhere() { return kiln::current_device(); }
