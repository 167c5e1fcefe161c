// What each command of `kiln` does, apart from how it is typed. Each prints its result, or throws.
#pragma once

#include <compiler/kernels/product/product.hpp>
#include <optional>
#include <runtime/device/device.hpp>
#include <string>
#include <vector>

namespace kiln::tool {

void list_devices(bool json);
void print_device(Device device, bool is_default);  // what is known before it is opened
void print_limits(const DeviceFeatures& features);

/// Examines the device that `selector` gives, or with none all.
void doctor(const std::string& selector);

struct ListOptions {
  std::string sort = "used", name, kind, device;
  bool reverse = false;
};
std::vector<std::string> sort_keys();
void list_kernels(const ListOptions& options, bool json);

void show_kernel(const std::string& id, bool json);
void write_binary(const std::string& id, const std::string& file);  // to the standard output, if `file` is empty
void diff_kernels(const std::string& first, const std::string& second, bool json);

void show_usage(bool json);
void show_path();
void verify_cache(bool json);
void prune_cache(const std::optional<std::string>& size, std::optional<double> unused_seconds, bool gone_drivers);
void clear_cache();
void export_cache(const std::string& file);
void import_cache(const std::string& file, const std::string& device);

struct TuneOptions {
  std::vector<std::string> sizes;
  std::string device;
  DType dtype = f32;
  Precision precision = Precision::f32;
  int stride = 1, padding = 0;
  bool maps_and_rows = false, forget = false;
};
void tune(const TuneOptions& options, bool json);

struct SurveyOptions {
  std::string file;
  int shapes = 16;  // of each series
  std::optional<double> seconds;
};
void survey_tiles(const SurveyOptions& options, const std::string& device);

/// Becomes the program, so its exit status and its signals are the command's.
void run_profiled(const std::string& trace_file, std::vector<std::string> command);

}  // namespace kiln::tool
