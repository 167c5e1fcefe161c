// The new file of a save, until it takes the old one's place. It lies beside its target as .kiln-HASH-SLOT.partial,
// where HASH is of the target's name. Saves of one file that run at once take different slots, and each holds a lock on
// its own. The system drops the lock of a process that dies, so the next save can tell what to clear, and need not list
// the folder.
#pragma once

#include <filesystem>
#include <ios>
#include <streambuf>
#include <string>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// A fault throws a FileError that gives the cause alone, or a filesystem_error.
class PartialFile : public std::streambuf {
 public:
  /// Makes the file, empty, with the owner and rights of the one that `path` leads to. Refuses one that is read-only.
  KILN_INLINE explicit PartialFile(const std::filesystem::path& path);

  /// Removes the file, unless it was committed.
  KILN_INLINE ~PartialFile() override;

  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  /// Flushes the file to the disk, and then renames it.
  KILN_INLINE void commit();

 protected:
  KILN_INLINE std::streamsize xsputn(const char* bytes, std::streamsize count) override;
  KILN_INLINE int_type overflow(int_type byte) override;
  KILN_INLINE pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode) override;

 private:
  KILN_INLINE void write_out();
  KILN_INLINE void discard();

  std::filesystem::path target_, path_;
  int descriptor_ = -1;  // all writing goes through it: SMB bars others from a locked file
  std::string gathered_;
};

}  // namespace kiln::detail
