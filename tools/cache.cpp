// kiln cache, but for diff
#include <fmt/chrono.h>

#include <algorithm>
#include <cstdio>
#include <kiln/kiln.hpp>
#include <ostream>
#include <runtime/cache_admin/disk_cache.hpp>
#include <runtime/device/device.hpp>
#include <runtime/host/table.hpp>
#include <runtime/host/text.hpp>
#include <runtime/host/user_file.hpp>
#include <runtime/settings/settings.hpp>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "commands.hpp"
#include "json.hpp"

namespace kiln::tool {
namespace {

using cache::Entry;
using detail::format_bytes, detail::format_seconds, detail::path_from_text, detail::printable, detail::text_of;

using Entries = std::vector<Entry>;

template <auto member, class Order>
void sort_by(Entries& entries) {
  std::ranges::stable_sort(entries, Order(), member);
}

const std::map<std::string, void (*)(Entries&)>& orders() {
  static const std::map<std::string, void (*)(Entries&)> orders{
      {"id", sort_by<&Entry::id, std::less<>>},
      {"name", sort_by<&Entry::name, std::less<>>},
      {"kind", sort_by<&Entry::kind, std::less<>>},
      {"device", sort_by<&Entry::device, std::less<>>},
      {"size", sort_by<&Entry::bytes, std::greater<>>},
      {"compile", sort_by<&Entry::compile_seconds, std::greater<>>},
      {"created", sort_by<&Entry::created, std::greater<>>},
      {"used", sort_by<&Entry::last_used, std::greater<>>},
      {"loads", sort_by<&Entry::loads, std::greater<>>}};
  return orders;
}

std::string local_time(std::chrono::sys_seconds moment) {
  return fmt::format("{:%Y-%m-%d %H:%M}", fmt::localtime(moment.time_since_epoch().count()));
}

std::string iso_time(std::chrono::sys_seconds moment) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(moment.time_since_epoch().count()));
}

Json summary(const Entry& entry) {
  return {{"id", entry.id},
          {"name", entry.name},
          {"kind", entry.kind},
          {"device", entry.device},
          {"platform", entry.platform},
          {"driver", entry.driver},
          {"bytes", entry.bytes},
          {"compile_seconds", entry.compile_seconds},
          {"created", iso_time(entry.created)},
          {"last_used", iso_time(entry.last_used)},
          {"loads", entry.loads}};
}

void print_section(std::string_view title, const std::string& text) {
  fmt::print("\n== {}\n{}{}", title, text.empty() ? "(none)" : text, text.ends_with('\n') ? "" : "\n");
}

void print_removed(const cache::Usage& removed) {
  fmt::print("Removed {} kernels, {}.\n", removed.kernels, format_bytes(removed.bytes));
}

}  // namespace

std::vector<std::string> sort_keys() {
  std::vector<std::string> keys;
  for (const auto& [key, order] : orders()) keys.push_back(key);
  return keys;
}

void list_kernels(const ListOptions& options, bool json) {
  const auto holds = [](const std::string& text, const std::string& part) {
    return detail::lower_case(text).find(detail::lower_case(part)) != std::string::npos;
  };
  Entries entries = cache::entries();
  std::erase_if(entries, [&](const Entry& entry) {
    return !holds(entry.name, options.name) || !holds(entry.kind, options.kind) || !holds(entry.device, options.device);
  });
  orders().at(options.sort)(entries);
  if (options.reverse) std::ranges::reverse(entries);

  if (json) {
    Json all = Json::array();
    for (const Entry& entry : entries) all.push_back(summary(entry));
    return print_json(all);
  }
  detail::Table table{"<id", "<name", "<kind", "<device", "size", "compile", "<created", "<last used", "loads"};
  for (const Entry& entry : entries) {
    table.add({entry.id.substr(0, 8), entry.name, entry.kind, entry.device, format_bytes(entry.bytes),
               format_seconds(entry.compile_seconds), local_time(entry.created), local_time(entry.last_used),
               std::to_string(entry.loads)});
  }
  fmt::print("{}", table.text());
}

void show_kernel(const std::string& id, bool json) {
  const Entry entry = cache::find(id);
  if (json) {
    Json object = summary(entry);
    object.update({{"options", entry.options},
                   {"group_size", entry.group_size},
                   {"expression", entry.expression},
                   {"signature", entry.signature},
                   {"source", entry.source},
                   {"build_log", entry.build_log}});
    return print_json(object);
  }
  fmt::print("{} {}\n", entry.id, printable(entry.name));
  fmt::print("A {} kernel in work-groups of {}, for {}, driver {}\n", printable(entry.kind), entry.group_size,
             printable(entry.device), printable(entry.driver));
  fmt::print("Built in {} with {}\n", format_seconds(entry.compile_seconds), printable(entry.options));
  print_section("Expression", entry.expression);
  print_section("Signature", entry.signature);
  print_section("Source", entry.source);
  print_section("Build log", entry.build_log);
}

void write_binary(const std::string& id, const std::string& file) {
  const std::string binary = cache::binary(cache::find(id));
  if (!file.empty() && file != "-")
    return detail::write_output(path_from_text(file), [&](std::ostream& out) { out << binary; });
#ifdef _WIN32
  _setmode(_fileno(stdout), _O_BINARY);
#endif
  fmt::print("{}", binary);
}

void show_usage(bool json) {
  const cache::Usage usage = cache::usage();
  const std::string path = text_of(cache_dir().value_or(""));
  std::map<std::string, int64_t> by_device;
  int64_t loads = 0;
  double compiling = 0, saved = 0;
  for (const Entry& entry : cache::entries()) {
    ++by_device[fmt::format("{}, driver {}", entry.device, entry.driver)];
    loads += entry.loads;
    compiling += entry.compile_seconds;
    saved += entry.compile_seconds * static_cast<double>(entry.loads);
  }
  if (json) {
    return print_json({{"path", path},
                       {"kernels", usage.kernels},
                       {"programs", usage.programs},
                       {"bytes", usage.bytes},
                       {"limit_bytes", cache_limit()},
                       {"loads", loads},
                       {"compile_seconds", compiling},
                       {"saved_seconds", saved},
                       {"kernels_by_device", by_device}});
  }
  fmt::print("{}\n{} kernels in {} programs: {} of at most {}\n", path, usage.kernels, usage.programs,
             format_bytes(usage.bytes), format_bytes(cache_limit()));
  fmt::print("Compiled in {}; {} loads have saved {} of compiling\n", format_seconds(compiling), loads,
             format_seconds(saved));
  for (const auto& [device, kernels] : by_device) fmt::print("{} for {}\n", kernels, printable(device));
}

void show_path() {
  const auto folder = cache_dir();
  fmt::print("{}\n", folder ? text_of(*folder) : "off");
}

void verify_cache(bool json) {
  const std::vector<cache::Damage> damage = cache::verify();
  Json all = Json::array();
  for (const auto& [file, what] : damage) {
    json ? all.push_back({{"file", text_of(file)}, {"what", what}}) : fmt::print("{} {}\n", text_of(file), what);
  }
  if (json) print_json(all);
  if (!damage.empty()) {
    throw FileError(fmt::format("damaged files: {}. Kiln builds their kernels anew; `kiln cache prune` removes them.",
                                damage.size()));
  }
  if (!json) fmt::print("All {} kernels are sound.\n", cache::usage().kernels);
}

void prune_cache(const std::optional<std::string>& size, std::optional<double> unused_seconds, bool gone_drivers) {
  cache::PruneOptions options{.bytes = size ? detail::parse_bytes("--size", *size) : cache_limit(),
                              .gone_drivers = gone_drivers};
  if (unused_seconds) options.unused_for = std::chrono::seconds(static_cast<int64_t>(*unused_seconds));
  print_removed(cache::prune(options));
}

void clear_cache() { print_removed(cache::clear()); }

void export_cache(const std::string& file) {
  fmt::print("Exported {} kernels.\n", cache::export_to(path_from_text(file)));
}

void import_cache(const std::string& file, const std::string& device) {
  if (!device.empty()) set_device(device);
  const cache::Imported imported = cache::import_from(path_from_text(file));
  fmt::print("Copied {} kernels, and built {} from their source.\n", imported.copied, imported.built);
  if (imported.skipped > 0) fmt::print("{} do not build on {}.\n", imported.skipped, current_device().name());
}

}  // namespace kiln::tool
