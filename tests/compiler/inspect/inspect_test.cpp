// The printers' wording, and that each verifier catches a sound form with one thing broken.
// Needs no device.
#include <compiler/form/builder.hpp>
#include <compiler/form/render.hpp>
#include <compiler/fuse/form_groups.hpp>
#include <compiler/fuse/form_sections.hpp>
#include <compiler/plan/launch.hpp>
#include <compiler/rewrite/lower_scans.hpp>
#include <compiler/rewrite/simplify.hpp>
#include <runtime/eval/planning.hpp>

#include "../../support/catch.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using namespace kiln::detail;
using kiln::test::contains;
using kiln::test::given;
using kiln::test::graph_for;
using kiln::test::message_of;
using kiln::test::OnPaper;
using Code = Instruction::Code;

namespace {

constexpr Target target = test::paper::h100;

/// Of all that needs no kernel of its own, in several stages.
Graph mixed_graph() {
  const OnPaper device(target);
  const auto formula = [] {
    const Array y = exp(matmul(given({6, 4}), given({4, 8})));
    return concat({transpose(y) * 2, y(range(0, 1), range(0, 6)) - sum(y)});
  };
  return simplify(graph_for({formula()})).value();
}

Graph scan_graph() {
  const OnPaper device(target);
  const auto body = [](const Arrays& h, const Arrays& x) { return ScanResult{{h[0] * x[0]}, {}}; };
  return graph_for({scan(body, {given({4})}, {given({3, 4})}).carry[0]});
}

Value& first(Graph& graph, Kind kind) { return *std::ranges::find(graph.values, kind, &Value::kind); }

/// Of the last section that has one.
Instruction& last(std::vector<Section>& sections, Code code) {
  Instruction* found = nullptr;
  for (Section& section : sections) {
    for (Instruction& instruction : section.code) found = instruction.code == code ? &instruction : found;
  }
  REQUIRE(found != nullptr);
  return *found;
}

template <class Subject>
struct Breakage {
  const char* rule;
  std::function<void(Subject&)> apply;
};

template <class Subject, class Verify>
void check_caught(const Subject& sound, Verify verify, const std::vector<Breakage<Subject>>& breakages) {
  REQUIRE_NOTHROW(verify(sound));
  for (const Breakage<Subject>& breakage : breakages) {
    Subject broken = sound;
    breakage.apply(broken);
    const std::string message = message_of<BrokenForm>([&] { verify(broken); });
    INFO("'" << breakage.rule << "' in '" << message << "'");
    CHECK(contains(message, breakage.rule));
  }
}

/// With one of each thing that a form can hold.
KernelForm small_kernel() {
  KernelForm form;
  form.source.name = "twice", form.source.expression = "y = 2 x", form.source.group_size = 32, form.group = "group";
  KernelBuilder out(form);
  out.add_parameter("global float* restrict", "y", {.kind = PlanArgument::Kind::buffer, .index = 1});
  out.write("y[i] = {};", out.let("float", "v", "2 * tile"));
  const std::string passed =
      out.function("void", "put", {parameter_of("int", "i"), parameter_of("float", "tile")}, out.take());
  out.add_parameter("global const float* restrict", "x", {.kind = PlanArgument::Kind::buffer, .index = 0});
  out.local_array("uchar", "flags", {3});
  out.local_array("float", "tile", {2, 32}, 64);
  out.define("LOAD(v, p)", formatted(R"(asm({} ".f32 %0, [%1];" : "=f"(v) : "l"(p)))", out.read_only_load()));
  out.let("int", "me", "get_local_id(0)");
  out.open("do");
  out.write("LOAD(tile[0][me], x + me);");
  out.barrier();
  out.close(" while (false);");
  out.open("if (group == 0)");
  out.write("put(me, tile[0][31 - me], {});", passed);
  out.close();
  return form;
}

void verify_graph(const Graph& graph) { verify(graph); }

}  // namespace

TEST_CASE("the forms print as one thing a line") {
  const OnPaper device(target);
  const auto formula = [] { return sum(exp(given({4, 8})(_, range(1, _))), 1); };
  const Graph graph = simplify(graph_for({formula()})).value();
  Groups groups = form_groups(graph, target, {});
  CHECK("\n" + print(graph) == R"(
%0 = f32[32] buffer 0
%1 = f32[31] buffer 0, in part, unaligned
%2 = f32[28] view %1 [4:8, 7:1]
%3 = f32[28] exp %2
%4 = f32[4] reduce add %3 over 4x7x1
outputs %4
)");
  CHECK("\n" + print(graph, groups) == R"(
group 0: stage 0, over 4x7x1; an output
    #2 = %1 [4:8, 7:1] loaded
    #1 = %3 [28:1] exp #2
    #0 = %4 [4:1] reduce #1, its definition
)");
  CHECK("\n" + print(form_sections(graph, groups)) == R"(
section 0: stage 0, over 4x7x1; an output
    v0 = f32 load %1 [4:8, 7:1]
    v1 = f32 exp v0
    v2 = f32 reduce add v1
    store v2 to %4 [4:1]
)");
  CHECK("\n" + print(scan_graph()) == R"(
%0 = f32[4] buffer 0
%1 = f32[4] view %0 [4:1]
%2 = f32[12] buffer 1
%3 = f32[12] view %2 [12:1]
%4 = scan %1 %3, 3 steps, 1 carried
    %0 = f32[4] parameter 0
    %1 = f32[4] parameter 1
    %2 = f32[4] multiply %0 %1
    outputs %2
%5 = f32[4] result 0 of %4
outputs %5
)");
  CHECK(contains(print(lower_scans(scan_graph(), target, true).value()),
                 "\n    schedule: rows 4, team 1\n    section 0: "));
}

TEST_CASE("a broken graph is caught") {
  const auto pieces = [](Graph& g) -> auto& { return std::get<Placement>(first(g, Kind::place).detail).pieces; };
  const auto drop_piece = [&](Graph& g) { pieces(g).pop_back(), first(g, Kind::place).inputs.pop_back(); };
  check_caught(mixed_graph(), verify_graph,
               {{"inputs must come before", [](Graph& g) { first(g, Kind::map).inputs[0] = g.size() - 1; }},
                {"as many operands as its row", [](Graph& g) { first(g, Kind::map).op = Op::add; }},
                {"the dtype that its row", [](Graph& g) { first(g, Kind::map).dtype = f16; }},
                {"the sizes of a value", [](Graph& g) { first(g, Kind::map).size += 1; }},
                {"the sizes of a value", [](Graph& g) { first(g, Kind::product).size += 1; }},
                {"the sizes of a value", [](Graph& g) { std::get<Space>(first(g, Kind::reduce).detail).length += 1; }},
                {"a reduction must add", [](Graph& g) { first(g, Kind::reduce).op = Op::subtract; }},
                {"a view must stay within", [](Graph& g) { std::get<Layout>(first(g, Kind::view).detail).offset = 1; }},
                {"hold no reshape", [](Graph& g) { first(g, Kind::view).detail = Layout::identity(48); }},
                {"a piece must stay within", [&](Graph& g) { pieces(g)[1].offset += 1; }},
                {"pieces must be disjoint", [&](Graph& g) { pieces(g)[1].offset -= 1; }},
                {"must cover their place", drop_piece},
                {"on a buffer of the graph", [](Graph& g) { g.buffers.pop_back(); }},
                {"output 0: an output must be", [](Graph& g) { g.outputs[0] = g.size(); }}});
}

TEST_CASE("a broken scan is caught, within its body and its phases too") {
  const auto in_loop = [](auto change) {
    return [=](Graph& g) {
      Loop loop = first(g, Kind::scan).loop();
      change(loop);
      first(g, Kind::scan).detail = std::make_shared<const Loop>(loop);
    };
  };
  const auto without_stores = [](Loop& loop) {
    Schedule schedule = *loop.schedule;
    schedule.phases.back().code.pop_back();
    loop.schedule = std::make_shared<const Schedule>(schedule);
  };
  check_caught(scan_graph(), verify_graph,
               {{"the sizes of a value", in_loop([](Loop& loop) { loop.length += 1; })},
                {", %2: inputs must come before", in_loop([](Loop& loop) { loop.body.values[2].inputs[0] = 2; })},
                {"one that its input gives", [](Graph& g) { first(g, Kind::result).number = 1; }}});
  check_caught(lower_scans(scan_graph(), target, true).value(), verify_graph,
               {{"steps of a scan must stay within", in_loop([](Loop& loop) { loop.length += 1; })},
                {"each output must be stored", in_loop(without_stores)}});
}

TEST_CASE("broken groups are caught") {
  const Graph graph = mixed_graph();
  const Groups sound = form_groups(graph, target, {});
  const auto id_of = [&](Kind kind) {
    return std::ranges::find(graph.values, kind, &Value::kind) - graph.values.begin();
  };
  const int64_t stored = id_of(Kind::map);
  const int definition = sound.definition[stored];
  REQUIRE(definition >= 0);
  check_caught(
      sound, [&](const Groups& groups) { verify(graph, groups); },
      {{"stored by an earlier stage", [&](Groups& g) { g.group_of(definition).stage = 0; }},
       {"stored by an earlier stage", [&](Groups& g) { g.definition[stored] = -1; }},
       {"must compute its value", [&](Groups& g) { g.instances[definition].computed = false; }},
       {"each element once", [&](Groups& g) { g.instances[definition].layout = Layout::strided(48, 0); }},
       {"operands must be earlier", [&](Groups& g) { g.instances[definition].operands[0] = definition; }},
       {"must stay within its value", [](Groups& g) { g.instances.back().layout.offset = -1; }},
       {"go over its group's", [&](Groups& g) { g.group_of(definition).space = {47}; }},
       {"its group's hero", [&](Groups& g) { g.group_of(g.definition[id_of(Kind::product)]).hero = -1; }},
       {"limits of operations and arguments", [&](Groups& g) { g.group_of(definition).argument_bytes = 4096; }},
       {"each output must be stored", [&](Groups& g) { g.ready_stage[graph.outputs[0]] = -1; }}});
}

TEST_CASE("broken sections are caught") {
  using Sections = std::vector<Section>;
  const Graph graph = mixed_graph();
  Groups groups = form_groups(graph, target, {});
  check_caught(form_sections(graph, groups), [&](const Sections& sections) { verify(graph, sections); },
               {{"stages must not rise", [](Sections& s) { s.back().stage = 9; }},
                {"stored whole by earlier stages", [](Sections& s) { s[0].stage = s[1].stage; }},
                {"stored whole by earlier stages", [](Sections& s) { s.erase(s.begin()); }},
                {"stored twice", [](Sections& s) { s.insert(s.begin(), Section(s[0])); }},
                {"each output must be stored", [](Sections& s) { s.pop_back(); }},
                {"computed before their use", [](Sections& s) { last(s, Code::apply).operands[0] = 9; }},
                {"must stay within its value", [](Sections& s) { last(s, Code::load).access.layout.offset = 48; }},
                {"its value's dtype", [](Sections& s) { last(s, Code::load).dtype = i32; }},
                {"go over its section's", [](Sections& s) { last(s, Code::load).access.layout = Layout::identity(5); }},
                {"must be the hero", [](Sections& s) { s[0].hero = -1; }},
                {"a reduction must add", [](Sections& s) { last(s, Code::reduce).op = Op::exp; }}});
}

TEST_CASE("a race in a kernel that writes in place is caught") {
  const OnPaper device(target);
  Array a = given({8, 16});
  a.at(5, range(0, 4)) += matmul(a(7, range(0, 4)), given({4, 4}));
  const test::Forms forms = test::forms_for({a});
  using Sections = std::vector<Section>;
  const auto product = [](Sections& s) -> Section& {
    return *std::ranges::find_if(s, [](auto& k) { return k.hero >= 0; });
  };
  const auto multiplies_its_result = [&](Sections& s) { product(s).reads[0].layout.offset = 5 * 16; };
  const auto reads_beside = [&](Sections& s) {
    std::ranges::find(product(s).code, Code::load, &Instruction::code)->access.layout.offset += 1;
  };
  check_caught(forms.sections, [&](const Sections& sections) { verify(forms.graph, sections); },
               {{"read only by the work-item", multiplies_its_result}, {"read only by the work-item", reads_beside}});
}

TEST_CASE("a kernel's form prints as an outline, and renders as a kernel or as a phase") {
  const KernelForm form = small_kernel();
  CHECK("\n" + print(form) == R"(
function put(i, tile, y written!)
    values v, 1 line of text
kernel(y written!, x read!)
    local flags, 3 bytes
    local tile, 256 bytes
    values me, 1 macro
    do while (false);
        1 line of text
        barrier
    if (group == 0)
        1 line of text
)");
  const std::string body = R"cl(#define LOAD(v, p) asm(READ_ONLY_LOAD ".f32 %0, [%1];" : "=f"(v) : "l"(p))
  const int me = get_local_id(0);
  do {
    LOAD(tile[0][me], x + me);
    barrier(CLK_LOCAL_MEM_FENCE);
  } while (false);
  if (group == 0) {
    put(me, tile[0][31 - me], y);
  }
}
)cl";
  CHECK(render(form, KernelRole::kernel).text == R"(// y = 2 x
#define READ_ONLY_LOAD "ld.global.nc"
__attribute__((always_inline)) void put(int i, float tile, global float* restrict y) {
  const float v = 2 * tile;
  y[i] = v;
}
kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void twice(global float* restrict y, global const float* restrict x) {
  int group = (int)get_group_id(0);
  local uchar flags[3];
  local float tile[2][32] __attribute__((aligned(64)));
)" + body + "#undef READ_ONLY_LOAD\n#undef LOAD\n");
  const KernelSource phase = render(form, KernelRole::phase, "_7");
  CHECK(phase.text == R"(// y = 2 x
#define put put_7
#define READ_ONLY_LOAD "ld.global"
__attribute__((always_inline)) void put(int i, float tile, global float* y) {
  const float v = 2 * tile;
  y[i] = v;
}
__attribute__((always_inline))
void twice_7(int own_group, local uint4* own_memory, global float* y, global const float* x) {
  int group = (int)own_group;
  local uchar (*const flags) = (local uchar (*))(own_memory + 0);
  local float (*const tile)[32] = (local float (*)[32])(own_memory + 4);
)" + body + "#undef put\n#undef READ_ONLY_LOAD\n#undef LOAD\n");
  CHECK((phase.name == "twice_7" && phase.symbols == std::vector<std::string>{"put_7"}));
  CHECK(local_bytes_of(form) == 64 + 256);
}

TEST_CASE("a broken kernel is caught") {
  struct Launched : KernelForm {
    Launch launch;
  };
  Launched sound{small_kernel(), {}};
  sound.launch.writes = {1};
  for (const Parameter& parameter : sound.parameters) sound.launch.command.arguments.push_back(parameter.argument);
  const auto verify_launch = [](const Launched& kernel) {
    Launch launch = kernel.launch;
    launch.source = std::make_shared<const KernelSource>(rendered_kernel(kernel));
    verify({launch}, target);
  };
  const auto writing = [](const char* line) { return [=](Launched& k) { KernelBuilder(k).lines(line); }; };
  check_caught(
      sound, verify_launch,
      {{"launch 0: local arrays must fit", [](Launched& k) { KernelBuilder(k).local_array("float16", "big", {4096}); }},
       {"among the kernel's local arrays", writing("local float hidden[8];")},
       {"must be bound to its launch", writing("y[get_global_id(0)] = 0;")},
       {"must be bound to its launch", [](Launched& k) { KernelBuilder(k).helper("ld.global.nc"); }},
       {"a routine's own text", [](Launched& k) { k.opaque = ") {}"; }},
       {"must not repeat or hide a name", [](Launched& k) { KernelBuilder(k).let("int", "tile", "0"); }},
       {"`tile` must not repeat or hide",
        [](Launched& k) { KernelBuilder(k).open("for (int tile = 0; tile < 2; ++tile)"); }},
       {"an else must follow an if", [](Launched& k) { k.body.back().text = "else"; }},
       {"must end with its condition", [](Launched& k) { k.body[2].tail.clear(); }},
       {"how it is used", [](Launched& k) { k.parameters[1].element = "global float*"; }},
       {"an argument for each parameter", [](Launched& k) { k.parameters.pop_back(); }},
       {"passed to a pointer", [](Launched& k) { k.parameters[1].use = Parameter::Use::value; }},
       {"list what its kernel writes", [](Launched& k) { k.parameters[1].use = Parameter::Use::written; }},
       {"must not be unaliased", [](Launched& k) {
          k.launch.in_place = {{1, 0}};
        }}});
}

TEST_CASE("a broken plan is caught") {
  const test::Forms forms = test::forms_of(mixed_graph(), target);
  check_caught(forms.plan, [&](const Plan& plan) { verify(forms.graph, plan, target); },
               {{"command 1: arguments must fit", [](Plan& p) { p.commands[0].arguments.resize(600); }},
                {"a work-group must fit", [](Plan& p) { p.sources[0].group_size = 2048; }},
                {"held while it is used", [](Plan& p) { p.at_start.clear(); }},
                {"taken once", [](Plan& p) { p.commands[0].taken = p.at_start; }},
                {"only earlier results", [](Plan& p) { p.commands[0].after = {1}; }},
                {"must fit in its buffer", [](Plan& p) { std::ranges::fill(p.buffer_bytes, 1); }}});
}

TEST_CASE("a complaint names the pass, the place and the rule, and strict builds have every plan verified") {
  Graph graph = scan_graph();
  graph.values[1].inputs[0] = 1;
  set_strict_builds(true);
  CHECK(message_of<BrokenForm>([&] { watched_plan(graph, target, {}); }) ==
        "the compiler has a fault: after input, %1: inputs must come before their users");
}
