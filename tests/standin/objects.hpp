// What the stand-in driver's handles point to, and how it answers queries about them.
#pragma once

#include <CL/cl_icd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace standin {

const cl_icd_dispatch& entry_points();

struct Object {
  const cl_icd_dispatch* dispatch = &entry_points();  // first, where the loader looks for it
  std::atomic<int> references = 1;
};

struct Queue : Object {
  cl_context context = nullptr;
  cl_command_queue_properties properties = 0;
};

struct Buffer : Object {
  cl_context context = nullptr;
  cl_mem_flags flags = 0;
  size_t size = 0;
  void* host = nullptr;
  std::vector<std::byte> mapped;
};

struct Program : Object {
  std::string source;  // empty if it was made from a binary
  std::string binary;  // empty until it is built, so that no kernel runs unrecorded
};

struct Kernel : Object {
  std::string name;
  std::map<cl_uint, cl_mem> arguments;  // those of the size of a handle, which may be buffers
  std::set<std::string> shapes;         // of its launches so far
};

template <class T, class Handle>
T& as(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class Handle>
Handle made(Object* object, cl_int* status) {
  if (status != nullptr) *status = CL_SUCCESS;
  return reinterpret_cast<Handle>(object);
}

/// For objects with no state, such as the device and every event.
template <class Handle>
Handle the(cl_int* status = nullptr) {
  static Object object;
  return made<Handle>(&object, status);
}

template <class Handle>
cl_int retain(Handle handle) {
  ++as<Object>(handle).references;
  return CL_SUCCESS;
}

template <class T, class Handle>
cl_int release(Handle handle) {
  if (--as<T>(handle).references == 0) delete &as<T>(handle);
  return CL_SUCCESS;
}

/// The last three parameters of every query.
struct Reply {
  size_t room;
  void* value;
  size_t* needed;

  cl_int bytes(const void* data, size_t size) const {
    if (needed != nullptr) *needed = size;
    if (value == nullptr) return CL_SUCCESS;
    if (room < size) return CL_INVALID_VALUE;
    std::memcpy(value, data, size);
    return CL_SUCCESS;
  }

  cl_int text(const char* data) const { return bytes(data, std::strlen(data) + 1); }

  template <class T>
  cl_int operator()(T data) const {
    return bytes(&data, sizeof(T));  // NOLINT(bugprone-sizeof-expression): handles are pointers
  }
};

}  // namespace standin
