// Stopping and resuming a training run.
#pragma once

#include "../io/files.hpp"
#include "optimizer.hpp"

namespace kiln::optim {

/// Saves all that training needs to continue bit for bit: the module and what is frozen of it, the optimiser with its
/// scaler, and the random stream. `notes` are the caller's own, such as the epoch.
KILN_INLINE void save_checkpoint(const std::filesystem::path& path, const Optimizer& optimizer, Metadata notes = {});

/// Restores them all, in the memory that they have, and returns the notes; or throws and changes nothing. A file that
/// does not fit, or is of another rule or other options or groups than the optimiser's, is a FileError.
KILN_INLINE Metadata load_checkpoint(const std::filesystem::path& path, Optimizer& optimizer);

}  // namespace kiln::optim
