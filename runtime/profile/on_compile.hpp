// Tells a program when it waits for kernels to compile. docs/cache.md has the rules.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "../../compiler/base/linkage.hpp"

namespace kiln {

struct Compilation {
  int64_t kernels = 0;
  bool probe = false;  // a test of the device at its first use, and none of the program's work
  bool ended = false;  // well or not
  double seconds = 0;  // once it has ended
};

using CompileCallback = std::function<void(const Compilation&)>;

/// `callback` is called before and after each compile, by the thread that waits for it, and by one thread at a time.
/// What it throws is dropped. It replaces the last one, which is never called again; nullptr for none.
KILN_INLINE void on_compile(CompileCallback callback);

namespace detail {

/// Whether a notice would be told. What the callback itself compiles is not.
KILN_INLINE bool compiles_are_watched();

KILN_INLINE bool in_compile_callback();

/// Tells the callback of a compile that lasts as long as this does, unless it is of no kernels. Since the callback may
/// evaluate, neither the graph's lock nor a kernel cache's may be held at either end.
class CompileNotice {
 public:
  KILN_INLINE explicit CompileNotice(const Compilation& compilation);
  CompileNotice(const CompileNotice&) = delete;
  CompileNotice& operator=(const CompileNotice&) = delete;
  KILN_INLINE ~CompileNotice();

  bool is_heard() const { return !callback_.expired(); }

 private:
  KILN_INLINE void tell() const;

  Compilation compilation_;
  std::weak_ptr<CompileCallback> callback_;  // so that its successor hears of no end without a beginning
  int64_t start_ = 0;
};

}  // namespace detail
}  // namespace kiln
