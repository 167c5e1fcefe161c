// The OpenCL devices of this machine, and the choice of the one on which new arrays are made.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/linkage.hpp"
#include "../opencl/device_info.hpp"

namespace kiln {

/// What kernels may use on a device, after Kiln's probes and KILN_TARGET.
struct DeviceFeatures {
  bool f64;
  int compute_units, max_group_size, argument_bytes;
  int64_t local_bytes;
  std::vector<std::string> tuned_paths;  // in words
};

namespace detail {
class Context;
struct DeviceRecord;
}  // namespace detail

/// A place where arrays live. It is opened at its first use, and stays open.
class Device {
 public:
  explicit Device(detail::DeviceRecord& record) : record_(&record) {}

  KILN_INLINE const DeviceInfo& info() const;
  const std::string& name() const { return info().name; }
  bool is_gpu() const { return info().kind <= DeviceKind::integrated_gpu; }
  KILN_INLINE DeviceFeatures features() const;  // opens the device
  bool operator==(const Device&) const = default;

  detail::DeviceRecord& record() const { return *record_; }

 private:
  detail::DeviceRecord* record_;
};

/// Every usable device of every platform; empty if there is none.
KILN_INLINE std::vector<Device> devices();

/// The device that an index, "gpu", "cpu" or part of a name selects; the best one where several match, so that ""
/// selects the best of all. One that fails the self-test gives way to the next. Throws DeviceError, with the list of
/// devices or with what to install.
KILN_INLINE Device find_device(std::string_view selector);

/// Where this thread makes new arrays: at first the device that KILN_DEVICE selects.
KILN_INLINE Device current_device();

/// Chooses for this thread, and for every thread that has not chosen for itself. Existing arrays stay where they are.
KILN_INLINE void set_device(Device device);
KILN_INLINE void set_device(std::string_view selector);

/// Chooses for this thread alone, until the end of the scope.
class DeviceScope {
 public:
  KILN_INLINE explicit DeviceScope(Device device);
  KILN_INLINE ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  detail::DeviceRecord* outer_;
};

namespace detail {

/// Opens the device if this is its first use.
KILN_INLINE Context& context_of(Device device);
KILN_INLINE Device device_of(const Context& context);

/// Opens the hardware of `device` once more, as a device of its own whose Target is narrowed as by KILN_TARGET.
KILN_INLINE Device open_narrowed(Device device, std::string_view narrowing);

}  // namespace detail
}  // namespace kiln
