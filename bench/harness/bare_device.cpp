#include "bare_device.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>
#include <vector>

namespace bench {
namespace {

cl_device_id find_device(const std::string& wanted) {
  cl_uint count = 0;
  require_success(clGetPlatformIDs(0, nullptr, &count), "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  require_success(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> devices(count);
    require_success(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr), "clGetDeviceIDs");
    for (cl_device_id device : devices) {
      std::array<char, 1024> name{};
      require_success(clGetDeviceInfo(device, CL_DEVICE_NAME, name.size(), name.data(), nullptr), "clGetDeviceInfo");
      if (std::string_view(name.data()).find(wanted) != std::string_view::npos) return device;  // some pad their names
    }
  }
  throw std::runtime_error(fmt::format("no OpenCL device is called \"{}\"", wanted));
}

}  // namespace

void require_success(cl_int status, const char* call) {
  if (status != CL_SUCCESS) throw std::runtime_error(fmt::format("{} failed with status {}", call, status));
}

BareDevice::BareDevice(const std::string& name) : id_(find_device(name)) {
  cl_int status = CL_SUCCESS;
  context_.reset(clCreateContext(nullptr, 1, &id_, nullptr, nullptr, &status));
  require_success(status, "clCreateContext");
  queue_.reset(clCreateCommandQueue(context(), id_, 0, &status));
  require_success(status, "clCreateCommandQueue");
}

Owned<cl_mem> BareDevice::buffer(size_t count, float value) const {
  cl_int status = CL_SUCCESS;
  const size_t bytes = count * sizeof(float);
  Owned<cl_mem> buffer(clCreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, &status), clReleaseMemObject);
  require_success(status, "clCreateBuffer");
  require_success(clEnqueueFillBuffer(queue(), buffer.get(), &value, sizeof value, 0, bytes, 0, nullptr, nullptr),
                  "clEnqueueFillBuffer");
  finish();
  return buffer;
}

float BareDevice::read(cl_mem buffer, size_t position) const {
  float value = 0;
  require_success(
      clEnqueueReadBuffer(queue(), buffer, CL_TRUE, position * sizeof value, sizeof value, &value, 0, nullptr, nullptr),
      "clEnqueueReadBuffer");
  return value;
}

Owned<cl_kernel> BareDevice::kernel(const std::string& source, cl_mem from, cl_mem to) const {
  cl_int status = CL_SUCCESS;
  const char* text = source.c_str();
  const Owned<cl_program> program(clCreateProgramWithSource(context(), 1, &text, nullptr, &status), clReleaseProgram);
  require_success(status, "clCreateProgramWithSource");
  require_success(clBuildProgram(program.get(), 1, &id_, "-w", nullptr, nullptr), "clBuildProgram");
  Owned<cl_kernel> kernel(clCreateKernel(program.get(), "run", &status), clReleaseKernel);
  require_success(status, "clCreateKernel");
  require_success(clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &from), "clSetKernelArg");
  require_success(clSetKernelArg(kernel.get(), 1, sizeof(cl_mem), &to), "clSetKernelArg");
  return kernel;
}

void BareDevice::launch(cl_kernel kernel, size_t items, size_t group) const {
  require_success(clEnqueueNDRangeKernel(queue(), kernel, 1, nullptr, &items, &group, 0, nullptr, nullptr),
                  "clEnqueueNDRangeKernel");
}

void BareDevice::finish() const { require_success(clFinish(queue()), "clFinish"); }

}  // namespace bench
