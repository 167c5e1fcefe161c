// What Kiln throws. A caller's mistake throws where it is made, not at a later eval().
#pragma once

#include <stdexcept>

namespace kiln {

struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A wrong shape, axis or index.
struct ShapeError : Error {
  using Error::Error;
};

/// A dtype that the operation does not take, or a number that its dtype cannot hold.
struct TypeError : Error {
  using Error::Error;
};

/// A matrix that is singular, or not positive definite, or whose decomposition does not converge.
struct LinAlgError : Error {
  using Error::Error;
};

/// The device has no room. Every array stays usable afterwards.
struct OutOfMemory : Error {
  using Error::Error;
};

/// There is no device, or its driver refused a call.
struct DeviceError : Error {
  using Error::Error;
};

/// A file cannot be read or written, or does not hold what it should.
struct FileError : Error {
  using Error::Error;
};

}  // namespace kiln
