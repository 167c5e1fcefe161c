// A driver that refuses a call in the middle of a load.
#include "../../support/driver_shim.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;

TEST_CASE("a checkpoint loads whole or not at all, whichever call is refused") {
  const Folder folder;
  nn::ParameterList net({array({1.0F}), array({2.0F, 3.0F})});
  optim::Adam adam(net);
  for (const char* file : {"earlier", "later"}) {
    adam.step({array({1.0F}), array({1.0F, 1.0F})});
    optim::save_checkpoint(folder / file, adam);
  }
  int refusals = 0;
  for (bool refused = true; refused; refusals += refused ? 1 : 0) {
    optim::load_checkpoint(folder / "later", adam);
    const Arrays shared{net[0]};  // so that one array is loaded beside the old one
    int calls = 0;
    shim().intercept = [&](std::string_view) { return calls++ == refusals ? CL_OUT_OF_RESOURCES : CL_SUCCESS; };
    const char* expected = "earlier";
    try {
      optim::load_checkpoint(folder / "earlier", adam);
    } catch (const Error&) {
      expected = "later";
    }
    shim().intercept = nullptr;
    refused = calls > refusals;
    optim::save_checkpoint(folder / "now", adam);
    CAPTURE(refusals);
    REQUIRE((folder.read("now") == folder.read(expected)));
  }
  CHECK(refusals >= 6);
}
