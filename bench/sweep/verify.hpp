// Checks every element of a program's results on the device, against its unfused run and against an unfused run in f64.
#pragma once

#include "program.hpp"

namespace bench::sweep {

/// Throws std::runtime_error if either `results` or the unfused ones are wrong. Otherwise gives the largest error of
/// `results`, as a share of what is allowed; only a program with strays has one above 1.
double verify(const Program& program, const Arrays& inputs, const Arrays& results);

/// Fusion is on or off while this lives.
class Fusion {
 public:
  explicit Fusion(bool enabled) { kiln::set_fusion(enabled); }
  ~Fusion() { kiln::set_fusion(before_); }
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;

 private:
  bool before_ = kiln::fusion_enabled();
};

}  // namespace bench::sweep
