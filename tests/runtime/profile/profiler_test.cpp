// What the profiler counts, and what it says. No test here depends on how long something takes.
#include <compiler/plan/explain.hpp>
#include <kiln/kiln.hpp>
#include <nlohmann/json.hpp>
#include <runtime/profile/profiler.hpp>
#include <runtime/profile/recorder.hpp>
#include <thread>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::detail;
using namespace kiln::test;

namespace {

Profile::Stage& row(Profile& profile, Stage stage) { return profile.stages.at(static_cast<size_t>(stage)); }

void launch(int times) {
  Context& context = current_context();
  const auto kernel = context.kernels(std::vector{adder(1)})[0];
  const BufferRef count = context.allocate(4);
  for (int i = 0; i < times; ++i) context.launch(*kernel, std::vector{argument(count)}, 1, 8);
}

Profile empty_profile() {
  profiler::start();
  return profiler::stop();
}

}  // namespace

TEST_CASE("kernels and stages are counted") {
  Context& context = fresh_context();
  profiler::start();
  CHECK(apply(context, {adder(1), adder(10), adder(1)}) == 12);
  Profile profile = profiler::stop();

  REQUIRE(profile.kernels.size() == 2);
  CHECK(profile.kernels[0].launches + profile.kernels[1].launches == 3);
  for (const Profile::Kernel& kernel : profile.kernels) {
    CHECK(kernel.bytes == 8 * kernel.launches);
    CHECK(kernel.device_time > 0);
    CHECK(kernel.host_time > 0);
  }
  CHECK(row(profile, Stage::compile).count == 2);
  CHECK(row(profile, Stage::launch).count == 3);
  CHECK(row(profile, Stage::upload).bytes == 4);
  CHECK(row(profile, Stage::download).count == 1);
  double staged = 0;
  for (const Profile::Stage& stage : profile.stages) staged += stage.time;
  CHECK(staged <= profile.time);  // the wait inside the download counts once
  CHECK_THROWS_AS(profiler::stop(), Error);
}

TEST_CASE("scopes nest, and keep their first call apart") {
  const profiler::Scope before("opened while the profiler is off");
  profiler::start();
  for (int step = 0; step < 5; ++step) {
    const profiler::Scope outer("step", profiler::Wait::yes);
    launch(step == 0 ? 7 : 1);
    for (const char* name : {"forward", "backward"}) {
      const profiler::Scope inner(name);
      launch(2);
    }
  }
  const Profile profile = profiler::stop();
  REQUIRE(profile.scopes.size() == 3);
  const Profile::Scope &step = profile.scopes[0], &forward = profile.scopes[1];
  CHECK(forward.name == "forward");
  CHECK(forward.depth == 1);
  CHECK(step.first.launches == 11);
  CHECK(step.rest.count == 4);
  CHECK(step.rest.launches == 20);
  CHECK(forward.rest.launches == 8);
  CHECK(step.rest.device_time > forward.rest.device_time);
  CHECK(step.rest.host_time >= step.rest.device_time);  // since it waited
}

TEST_CASE("a GPU's short launches are sampled, unless each is asked for") {
  const DeviceScope gpu(open_narrowed(current_device(), "shapes=gpu"));
  const bool sampled = GENERATE(true, false);
  launch(1);
  profiler::start(sampled ? profiler::Timing::sampled : profiler::Timing::every_launch);
  {
    const profiler::Scope scope("all");
    launch(1000);
  }
  const Profile profile = profiler::stop();
  CHECK(profile.scopes.at(0).first.launches == 1000);
  CHECK((profile.estimated_launches > 0) == sampled);
  double busy_until = 0;
  int launches = 0, overlaps = 0;
  for (const auto& span : profile.timeline.spans) {
    if (!profile.timeline.tracks[span.track].starts_with("device")) continue;
    ++launches;
    overlaps += span.start < busy_until - 1e-9 ? 1 : 0;
    busy_until = span.start + span.time;
  }
  CHECK(launches == 1000);
  CHECK(overlaps == 0);
}

TEST_CASE("a scope may outlive its run of the profiler") {
  profiler::start();
  {
    const profiler::Scope old("old");
    profiler::start();
    const profiler::Scope fresh("fresh");
    launch(1);
  }
  const Profile profile = profiler::stop();
  REQUIRE(profile.scopes.size() == 1);
  CHECK(profile.scopes[0].depth == 0);
  CHECK(profile.scopes[0].first.launches == 1);
}

TEST_CASE("each thread has its own scopes and track", "[threads]") {
  profiler::start();
  {
    const profiler::Scope idle("idle");
    std::vector<std::thread> threads(4);
    for (std::thread& thread : threads) {
      thread = std::thread([] {
        const profiler::Scope scope("work");
        launch(300);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
  const Profile profile = profiler::stop();
  CHECK(profile.scopes.at(0).first.launches == 0);
  CHECK(profile.scopes.at(1).first.launches + profile.scopes.at(1).rest.launches == 1200);
  CHECK(profile.timeline.tracks.size() > 2);
}

TEST_CASE("names stay text in the table and the trace") {
  const ScratchCache scratch;
  const std::string name = "a \"naïve\"\n\\ 步 {}";
  profiler::start();
  {
    const profiler::Scope scope(name), broken("\xff");
    launch(1);
  }
  const Profile profile = profiler::stop();
  CHECK(contains(to_string(profile), "a \"naïve\"\\n\\ 步 {}"));

  save_trace(scratch.path / "trace.json", profile);
  const auto trace = nlohmann::json::parse(contents_of(scratch.path / "trace.json"));
  std::map<std::string, nlohmann::json> by_name;
  for (const auto& event : trace.at("traceEvents")) by_name[event.at("name")] = event;
  CHECK(by_name.at(name).at("ph") == "X");
  CHECK(by_name.at("add").at("tid") != by_name.at("launch").at("tid"));
  CHECK(by_name.at("device memory").at("ph") == "C");
  CHECK_THROWS_AS(save_trace(scratch.path / "no" / "trace.json", profile), FileError);
}

TEST_CASE("a drawn plan has a cluster for each kernel, and its names stay text") {
  Plan plan;
  plan.sources = {adder(1)};
  plan.sources[0].name = "a \"naïve\"\n\\N &lt; 步";
  plan.commands.resize(2);
  plan.commands[0].kernel = plan.commands[1].kernel = 0;
  plan.commands[1].after = {0};
  const std::string drawn = plan_as_graphviz(plan);
  CHECK(contains(drawn, "subgraph cluster_2"));
  CHECK(contains(drawn, "command1 -> command2"));
  CHECK(contains(drawn, R"(label="1. a \"naïve\"\l\\N &amp;lt; 步";)"));
  CHECK(contains(explain_graphviz({array({1.F, 2.F}) + 1}), "1. map_add_f32"));
}

TEST_CASE("a long run keeps its totals, and the two ends of its timeline") {
  const auto calls = static_cast<int64_t>(ProfileRecorder::most_spans) + 5000;
  profiler::start();
  for (int64_t i = 0; i < calls; ++i) const profiler::Scope scope(std::to_string(i));
  launch(1);
  const Profile profile = profiler::stop();
  CHECK(profile.scopes.size() == ProfileRecorder::most_scopes + 1);
  CHECK(profile.scopes.back().rest.count == calls - static_cast<int64_t>(ProfileRecorder::most_scopes) - 1);
  CHECK(profile.timeline.spans.size() == ProfileRecorder::most_spans);
  CHECK(profile.timeline.dropped >= 5000);
  CHECK(profile.timeline.spans.front().start < profile.timeline.spans.back().start);
  CHECK(profile.timeline.names[profile.timeline.spans.front().name] == "0");
}

TEST_CASE("the verdict blames an eval in each turn, unless the turns are read") {
  const auto text_after = [](bool reads) {
    Array x = array({1.F, 2.F});
    eval(x + 1);
    profiler::start();
    for (int turn = 0; turn < 40; ++turn) {
      x = x + 1;
      eval(x);
      if (reads) kiln::sync();
    }
    Profile profile = profiler::stop();
    CHECK(profile.runs == 40);
    profile.kernels = {{.id = "", .name = "tiny", .launches = 40, .device_time = 0, .host_time = 1000}};
    return verdict(profile).text;
  };
  CHECK(contains(text_after(false), "Bound by an eval() in each turn"));
  CHECK(contains(text_after(true), "Bound by launches"));
}

TEST_CASE("the verdict follows from the figures") {
  Profile profile = empty_profile();
  CHECK(verdict(profile).bound == Verdict::Bound::nothing);

  profile.kernels = {{.id = "", .name = "tiny", .launches = 10'000, .device_time = 0.02, .host_time = 0.06}};
  CHECK(verdict(profile).bound == Verdict::Bound::launches);

  // A full queue makes the host wait in its launches, which is no fault of theirs.
  profile.kernels.push_back({.id = "", .name = "big", .launches = 5000, .device_time = 1, .host_time = 1.1});
  row(profile, Stage::wait).time = 1;
  CHECK(verdict(profile).bound == Verdict::Bound::device);
  CHECK(contains(verdict(profile).text, "big"));

  row(profile, Stage::download).time = 2;
  CHECK(verdict(profile).bound == Verdict::Bound::transfers);
  profile.small_read_time = 2;
  CHECK(verdict(profile).bound == Verdict::Bound::reads);

  row(profile, Stage::compile).time = 5;
  CHECK(verdict(profile).bound == Verdict::Bound::compiling);
  CHECK(contains(verdict(profile).text, "After that it is bound by waiting on reads"));
}
