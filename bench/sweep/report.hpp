// A sweep's outcomes, for people.
#pragma once

#include <string>
#include <vector>

#include "outcome.hpp"

namespace bench::sweep {

/// The heads of the columns of a row.
std::string heading();

/// One line, and a second for an error.
std::string row_of(const Outcome& outcome);

/// The worst of each kind with their plans, then the failures, and last the figures, where the tail of a log has them.
std::string summary_of(const std::vector<Outcome>& outcomes);

}  // namespace bench::sweep
