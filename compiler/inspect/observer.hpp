// How the compiler lets itself be watched. It prints nothing and reads no clock: whoever wants that passes an Observer.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

namespace kiln::detail {

struct Graph;
class Groups;
struct Section;
struct Launch;
struct Plan;

/// What a pass has made: the last of these that is not null. Those before it are what its numbers refer to.
struct Form {
  const Graph* graph = nullptr;
  const Groups* groups = nullptr;
  const std::vector<Section>* sections = nullptr;
  const std::vector<Launch>* launches = nullptr;
  const Plan* plan = nullptr;
};

/// Either may be empty. The compiler's input counts as the form of a pass named "input".
struct Observer {
  std::function<void(std::string_view pass)> on_start{};
  std::function<void(const Form& form)> on_change{};  // by the pass that started last

  void start(std::string_view pass) const {
    if (on_start) on_start(pass);
  }
  void show(const Form& form) const {
    if (on_change) on_change(form);
  }
};

}  // namespace kiln::detail
