// A cache as one sealed file. Its payload is a run of members: the line "ID.KIND SIZE", then SIZE bytes.
#pragma once

#include <charconv>
#include <ostream>
#include <set>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../cache/writer.hpp"
#include "../device/context_state.hpp"
#include "../host/digest.hpp"
#include "../host/text.hpp"
#include "../host/user_file.hpp"
#include "../settings/settings.hpp"
#include "survey.hpp"

namespace kiln::detail::archive {

struct Contents {
  std::vector<CacheEntry> kernels;
  std::map<std::string, std::string_view> programs;  // by id
};

/// Adds the member at the start of `rest`, and moves past it. Throws FileError.
inline void take_member(std::string_view& rest, Contents& contents) {
  const std::string_view line = rest.substr(0, rest.find('\n')), name = line.substr(0, line.find(' '));
  const auto refusal = [&](std::string_view why) {
    return FileError(formatted("its member '{}' {}", printable(name.substr(0, 80)), why));
  };
  const std::string id(name.substr(0, name.find('.')));
  const std::string_view kind = name.substr(id.size());
  if (!is_digest(id) || (kind != ".kernel" && kind != ".program")) throw refusal("is not a file of the cache");

  size_t size = 0;
  const std::string_view digits = line.substr(std::min(name.size() + 1, line.size()));
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  if (error != std::errc() || end != digits.data() + digits.size() || size >= rest.size() - line.size()) {
    throw refusal("has a wrong size");
  }
  const std::string_view bytes = rest.substr(line.size() + 1, size);
  rest.remove_prefix(line.size() + 1 + size);

  if (kind == ".program") {
    if (digest({bytes}) != id) throw refusal("is damaged");
    contents.programs[id] = bytes;
  } else {
    auto entry = parse_entry(bytes);
    if (!entry || entry->id != id) throw refusal("is damaged");
    if (!contents.programs.contains(entry->program)) throw refusal("comes without its program");
    contents.kernels.push_back(std::move(*entry));
  }
}

/// Builds the sources for the current device, and says how many could be built.
inline int64_t build(const std::vector<KernelSource>& sources) {
  constexpr size_t together = 16;  // a process that needs one kernel loads its whole program
  const Context::State& state = current_context().state();
  // The context's own would not write what it holds. And PoCL makes machine code only for a launch or a binary.
  KernelCache kernels(state.builder, state.device.info(), KernelCache::Kept::binaries);
  int64_t built = 0;
  const auto builds = [&](std::span<const KernelSource> some) {
    try {
      built += std::ssize(kernels.get(some));
      return true;
    } catch (const DeviceError&) {
      return false;
    }
  };
  for (size_t at = 0; at < sources.size(); at += together) {
    const auto some = std::span(sources).subspan(at, std::min(together, sources.size() - at));
    if (builds(some) || some.size() == 1) continue;
    for (const KernelSource& source : some) builds({&source, 1});
  }
  finish_cache_writes();
  return built;
}

}  // namespace kiln::detail::archive

namespace kiln::cache {

KILN_INLINE int64_t export_to(const std::filesystem::path& archive) {
  using namespace detail;
  const CacheFolder folder = settled_folder();
  Survey found = survey(folder);
  std::string payload;
  const auto add = [&](const std::string& id, std::string_view kind, const std::string& bytes) {
    payload.append(detail::formatted("{}.{} {}\n", id, kind, bytes.size())).append(bytes);
  };
  std::map<std::string, std::string> exported;  // a program's id in the archive, by that in the cache; empty if gone
  std::vector<CacheEntry> entries;
  for (Survey::Kernel& kernel : found.kernels) {
    const auto [id, first] = exported.try_emplace(kernel.entry.program);
    if (const auto bytes = first ? read_binary(folder, kernel.entry) : std::nullopt) {
      add(id->second = digest({*bytes}), "program", *bytes);
    }
    kernel.entry.program = id->second;
    if (!id->second.empty()) entries.push_back(std::move(kernel.entry));
  }
  for (const CacheEntry& entry : entries) add(entry.id, "kernel", to_text(entry));
  write_file(archive, [&](std::ostream& out) { out << seal("archive", payload); });
  return std::ssize(entries);
}

KILN_INLINE Imported import_from(const std::filesystem::path& archive) {
  using namespace detail;
  const std::filesystem::path destination = settled_folder().path();
  std::optional<std::string> payload;
  archive::Contents contents;
  try {
    read_file(archive, [&](std::istream& in, int64_t size) {
      if (size > cache_limit()) {
        throw FileError(detail::formatted("it has {}, and KILN_CACHE_LIMIT allows {}", format_bytes(size),
                                          format_bytes(cache_limit())));
      }
      payload = read_sealed(in, "archive");
      if (!payload)
        throw FileError(detail::formatted("it is damaged, or is not a Kiln archive of version {}", cache_format));
      for (std::string_view rest = *payload; !rest.empty();) archive::take_member(rest, contents);
    });
  } catch (const FileError& error) {
    throw FileError(detail::formatted("{}. Nothing was changed.", error.what()));
  }

  const auto folder = CacheFolder::open();
  const auto require_written = [&](bool written) {
    if (!written) throw FileError(detail::formatted("cannot write to the cache in '{}'.", text_of(destination)));
  };
  require_written(folder.has_value());
  Imported imported;
  std::vector<KernelSource> foreign;
  std::set<std::string> copied;  // programs
  for (CacheEntry& entry : contents.kernels) {
    const std::string_view program = contents.programs.at(entry.program);
    if (!device_for(entry.toolchain) || recipe_in(program)) {
      foreign.push_back(std::move(entry.source));
      continue;
    }
    if (copied.insert(entry.program).second) require_written(folder->write(entry.program, "program", program));
    entry.last_used = seconds_since_1970();
    require_written(write_entry(*folder, entry));
    ++imported.copied;
  }
  if (!foreign.empty()) imported.built = archive::build(foreign);
  imported.skipped = std::ssize(foreign) - imported.built;
  folder->keep_within(cache_limit());
  return imported;
}

}  // namespace kiln::cache
