// The entry point of every test program, for Catch2 2 and 3.
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

using Listener = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>

using Listener = Catch::TestEventListenerBase;
#endif

#include "catch.hpp"

namespace {

bool anything_passed = false;

struct Tally : Listener {
  using Listener::Listener;
  void testRunEnded(const Catch::TestRunStats& stats) override { anything_passed = stats.totals.assertions.passed > 0; }
};

}  // namespace

CATCH_REGISTER_LISTENER(Tally)

int main(int argc, char** argv) {
  Catch::Session session;
#if __has_include(<catch2/catch_session.hpp>)
  session.configData().allowZeroTests = true;  // as version 2 does: all of a program's cases may be large
#endif
  if (session.run(argc, argv) != 0) return 1;  // Catch2 may give the number of failures, which may be KILN_SKIPPED
  return kiln::test::anything_skipped && !anything_passed ? KILN_SKIPPED : 0;
}
