// How the host gives more runs to a CPU's joined launch: see runtime/opencl/mailbox.hpp.
#pragma once

namespace kiln::detail::mail {

/// A box has so many 64-bit words. The first starts with a 32-bit count of the launch's runs, its own included. The
/// host raises that after it has written a letter. The launch swaps it for 0 once it has done them all, which closes
/// the box. The letters follow, each with a word for the table, for each buffer and for each number.
inline constexpr int box_words = 256;

}  // namespace kiln::detail::mail
