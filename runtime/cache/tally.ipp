#pragma once

#include <chrono>
#include <fstream>
#include <string>

#include "tally.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<int64_t> Tally::bytes() const {
  std::error_code no_tally, no_folder;
  const bool current =
      std::filesystem::last_write_time(file_, no_tally) == std::filesystem::last_write_time(folder_, no_folder);
  if (!current || no_tally) return std::nullopt;
  return length() * unit;
}

KILN_INLINE void Tally::add(int64_t growth, const std::function<void()>& write) const {
  const bool believed = bytes().has_value();
  write();
  if (growth > 0 && length() > 0) append(growth);  // also when in doubt, since a recount under way may miss the file
  stamp(believed);
}

// A process that is killed in mid-count leaves the old tally, no more believed than it was.
KILN_INLINE void Tally::recount(const std::function<int64_t()>& count) const {
  const int64_t before = length(), found = count();
  append(1);  // which makes the file, if need be
  const int64_t added = length() - before;
  if (added <= 0) return;  // another process has recounted meanwhile
  std::error_code error;
  std::filesystem::resize_file(file_, static_cast<uintmax_t>(found / unit + added), error);
  stamp(!error);
}

KILN_INLINE void Tally::remove() const {
  std::error_code ignored;
  std::filesystem::remove(file_, ignored);
}

KILN_INLINE int64_t Tally::length() const {
  std::error_code absent;
  const uintmax_t size = std::filesystem::file_size(file_, absent);
  return absent ? 0 : static_cast<int64_t>(size);
}

KILN_INLINE void Tally::append(int64_t bytes) const {
  std::ofstream(file_, std::ios::binary | std::ios::app)
      << std::string(static_cast<size_t>((bytes + unit - 1) / unit), '\0');
}

// Doubt needs a date of its own: an append right after a write gets the folder's from the system.
KILN_INLINE void Tally::stamp(bool believed) const {
  std::error_code error;
  const auto date = std::filesystem::last_write_time(folder_, error);
  if (!error) std::filesystem::last_write_time(file_, believed ? date : date - std::chrono::hours(1), error);
}

}  // namespace kiln::detail
