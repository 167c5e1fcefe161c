#include "fresh.hpp"

#include <cstdlib>
#include <filesystem>
#include <kiln/kiln.hpp>
#include <optional>
#include <stdexcept>

#include "child.hpp"

namespace bench {

Caches::Caches() : folder_(std::filesystem::temp_directory_path() / "kiln_bench_XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make the folder " + folder_);
}

Caches::~Caches() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Variables Caches::variables() const {
  return {{"KILN_CACHE_DIR", folder_ + "/kiln"},
          {"POCL_CACHE_DIR", folder_ + "/pocl"},
          {"CUDA_CACHE_PATH", folder_ + "/nvidia"},
          {"CUDA_CACHE_DISABLE", "0"},
          {"KILN_PROFILE", ""}};
}

Figure run_in_new_process(Options options, const std::string& workload, const Variables& variables) {
  options.names = {workload};
  options.no_bare = true;
  options.keep_caches = true;
  options.device = std::to_string(kiln::current_device().info().index);
  Figure figure;
  const std::string ending = run_child(options, variables, [&](const std::string& line) {
    if (const std::optional<Figure> sent = parse_figure(line); sent && !sent->by.empty()) figure = *sent;
  });
  if (!figure.error.empty()) throw std::runtime_error(figure.error);
  if (!ending.empty()) throw std::runtime_error("the new process " + ending);
  return figure;
}

}  // namespace bench
