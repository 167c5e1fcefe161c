// NumPy's .npz: a zip archive with a member NAME.npy for each array. These load and save as those of ops/io/files.hpp
// do. They are defined here, since kiln::compiled does not link libzip.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../runtime/host/user_file.hpp"
#include "../core/run.hpp"
#include "../io/elements.hpp"
#include "../io/named_arrays.hpp"
#include "../io/npy_header.hpp"
#include "zip_reader.hpp"
#include "zip_writer.hpp"

namespace kiln {
namespace detail::npz {

inline constexpr std::string_view suffix = ".npy";

using Members = std::map<std::string, zip_uint64_t>;  // by the array's name

inline void with_name(const std::string& name, const std::function<void()>& work) {
  try {
    work();
  } catch (const FileError& fault) {
    throw FileError(formatted("the array {}: {}", excerpt(name), fault.what()));
  }
}

/// Archivers add folders, and on macOS a shadow of each file.
inline Members members_of(const zip::Reader& archive) {
  Members members;
  for (zip_uint64_t index = 0; index < archive.members(); ++index) {
    std::string name = archive.name(index);
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (name.ends_with("/data.pkl"))
      throw FileError("it is from torch.save, which pickles. Use safetensors' save_file.");
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    if (!members.emplace(name, index).second) throw FileError(formatted("it has the array {} twice", excerpt(name)));
  }
  return members;
}

inline Members chosen(const Members& all, const std::vector<std::string>& names) {
  Members members;
  for (const std::string& name : names) {
    if (!all.contains(name))
      throw FileError(formatted("it has no array {}{}", excerpt(name), nearest_names(name, names_in(all))));
    members.emplace(name, all.at(name));
  }
  return members;
}

inline std::map<std::string, Array> read_arrays(const zip::Reader& archive, const Members& members) {
  const auto each = [&](bool whole, auto read) {
    for (const auto& member : members) {
      with_name(member.first, [&] { archive.read(member.second, whole, std::bind_front(read, member.first)); });
    }
  };
  std::map<std::string, StoredArray> headers;
  each(false,
       [&](const std::string& name, std::istream& in, int64_t size) { headers[name] = read_npy_header(in, size); });
  std::map<std::string, Arrival> arrivals;
  for (const auto& [name, stored] : headers) arrivals.emplace(name, Arrival(stored, stored.dtype));
  std::map<std::string, Array> arrays;
  each(true, [&](const std::string& name, std::istream& in, int64_t) {
    arrays.emplace(name, arrivals.at(name).read(in));
    in.seekg(headers.at(name).offset + headers.at(name).bytes());  // an empty array has had nothing read
  });
  return arrays;
}

inline std::map<std::string, Array> load(const std::filesystem::path& path, const std::vector<std::string>* names) {
  std::map<std::string, Array> arrays;
  read_file(path, [&](std::istream& in, int64_t size) {
    const std::string start = read_bytes(in, 0, std::min<int64_t>(size, 32));
    if (!start.starts_with("PK")) throw_other_format("a .npz archive", start);
    const zip::Reader archive(path);
    const Members all = members_of(archive);
    arrays = read_arrays(archive, names ? chosen(all, *names) : all);
  });
  return arrays;
}

inline void add(zip::Writer& archive, const std::string& name, const Array& array, bool deflate) {
  with_name(name, [&] {
    const std::string header = npy_header(array.shape(), array.dtype());
    const int64_t size = std::ssize(header) + array.size() * size_of(array.dtype());
    archive.add(name + std::string(suffix), size, deflate, [header, array] {
      return [header, elements = Download(array), started = false]() mutable {
        return std::exchange(started, true) ? elements.next() : std::as_bytes(std::span(header));
      };
    });
  });
}

inline void save(const std::filesystem::path& path, const std::map<std::string, Array>& arrays, bool deflate) {
  write_file(path, [&](std::ostream& out) {
    zip::Writer archive(out);
    Arrays all;
    for (const auto& [name, array] : arrays) {
      add(archive, name, array, deflate);
      all.push_back(array);
    }
    eval(all);
    archive.finish();
  });
}

}  // namespace detail::npz

/// As numpy.savez and numpy.savez_compressed.
inline void save_npz(const std::filesystem::path& path, const std::map<std::string, Array>& arrays) {
  detail::npz::save(path, arrays, false);
}
inline void save_npz_compressed(const std::filesystem::path& path, const std::map<std::string, Array>& arrays) {
  detail::npz::save(path, arrays, true);
}

/// Reads either kind.
inline NamedArrays load_npz(const std::filesystem::path& path) { return detail::npz::load(path, nullptr); }

/// Only the arrays of these names, each of which must be there. The others may be of any dtype.
inline NamedArrays load_npz(const std::filesystem::path& path, const std::vector<std::string>& names) {
  return detail::npz::load(path, &names);
}

}  // namespace kiln
