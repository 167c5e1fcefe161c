// Stopping and resuming a training run.
#pragma once

#include "../io/files.hpp"
#include "optimizer.hpp"

namespace kiln::optim {

/// Saves all that training needs to continue bit for bit: the module, the optimiser and the random stream. `notes` are
/// the caller's own, such as the epoch.
KILN_INLINE void save_checkpoint(const std::filesystem::path& path, const Optimizer& optimizer, Metadata notes = {});

/// Restores all three and returns the notes; or throws FileError and changes nothing.
KILN_INLINE Metadata load_checkpoint(const std::filesystem::path& path, Optimizer& optimizer);

}  // namespace kiln::optim
