// The words of kiln doctor.
// Needs no device.
#include <runtime/settings/narrowing.hpp>
#include <tools/advice.hpp>

#include "../support/catch.hpp"
#include "../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

TEST_CASE("the driver to install follows from the graphics hardware") {
  const ScratchFolder bus;
  const auto plug = [&](const char* slot, const char* vendor, const char* kind) {
    std::filesystem::create_directory(bus.path / slot);
    overwrite(bus.path / slot / "vendor", vendor);
    overwrite(bus.path / slot / "class", kind);
  };
  plug("bridge", "0x8086\n", "0x060000\n");
  CHECK(tool::drivers_for_hardware(bus.path).empty());
  plug("first", "0x1002\n", "0x030000\n");
  plug("second", "0x1002\n", "0x038000\n");
  const auto drivers = tool::drivers_for_hardware(bus.path);
  REQUIRE(drivers.size() == 1);
  CHECK(contains(drivers[0], "rocm-opencl-icd"));
  CHECK(tool::drivers_for_hardware(bus.path / "absent").empty());
}

TEST_CASE("a path that is off says why") {
  const detail::Target old_driver{.ptx = 75, .early_mma = true};
  const auto why_off = [&](std::string_view narrowing, const char* name) {
    const auto paths = tool::fast_paths(old_driver, detail::narrowed(old_driver, narrowing), {.capability = 86});
    return std::ranges::find(paths, name, &tool::FastPath::name)->why_off;
  };
  CHECK(why_off("", "inline PTX").empty());
  CHECK(contains(why_off("ptx=0", "inline PTX"), "KILN_TARGET"));
  CHECK(contains(why_off("", "tensor cores by mma.sync"), "probe failed"));
  CHECK(contains(why_off("", "tensor cores by wgmma"), "9.0"));
}

TEST_CASE("a published error has no path and no source") {
  CHECK(tool::publishable("error: /home/ann/.cache/pocl/k.cl:3:1: bad\nmore\n\nThe source:\nkernel") ==
        "error: (a path) bad\nmore");
  CHECK(tool::publishable(R"(in "C:\Users\Ann Lee\k.cl", line 3)") == "in (a path) line 3");
}
