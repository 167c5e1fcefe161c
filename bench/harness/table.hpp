// Figures for people, printed as they arrive.
#pragma once

#include <ostream>

#include "figure.hpp"

namespace bench {

class Table {
 public:
  explicit Table(std::ostream& out) : out_(out) {}

  void begin(const Setup& setup);
  void add(const Figure& figure);

 private:
  std::string notes_on(const Figure& figure) const;

  std::ostream& out_;
  Figure copy_, launch_;  // the bare ones, once they have passed
};

}  // namespace bench
