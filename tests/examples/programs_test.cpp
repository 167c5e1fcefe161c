// The examples, run as a user runs them. A macro holds the path of each that was built.
#include "../support/fixtures.hpp"
#include "../support/process.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Words = std::vector<std::string>;

[[maybe_unused]] Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

[[maybe_unused]] std::string output_of(const Words& command) {
  const Outcome outcome = run(command);
  CAPTURE(command, outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

[[maybe_unused]] void check_refused(const Words& command, const std::string& cause) {
  const Outcome outcome = run(command);
  CAPTURE(command, outcome.err);
  CHECK(outcome.status > 0);
  CHECK(contains(outcome.err, cause));
}

/// The number after the last `label`.
[[maybe_unused]] double figure(const std::string& output, const std::string& label) {
  CAPTURE(output, label);
  REQUIRE(contains(output, label));
  return std::stod(output.substr(output.rfind(label) + label.size()));
}

}  // namespace

#ifdef CHAR_RNN
TEST_CASE("char_rnn learns any bytes, resumes bit for bit, and samples from a checkpoint") {
  const Folder folder;
  const std::string verse("ab\0\xff\r\n{}", 8);
  std::string text;
  for (int i = 0; i < 100; ++i) text += verse;
  const Words program{CHAR_RNN, "--text", folder.write("text", text), "--validate-every", "270"};
  const Words fresh =
      program + Words{"--hidden", "16", "--layers", "1", "--batch", "4", "--steps", "4", "--dropout", "0.1"};

  const std::string whole = output_of(fresh + Words{"--iterations", "1000", "--save", folder / "whole"});
  CHECK(contains(whole, "1000/1000"));
  CHECK(figure(whole, "validation loss = ") < 0.3);
  output_of(fresh + Words{"--iterations", "400", "--save", folder / "part"});
  output_of(fresh + Words{"--iterations", "1000", "--resume", folder / "part", "--save", folder / "part"});
  CHECK((folder.read("part") == folder.read("whole")));
  check_refused(program + Words{"--resume", folder / "part", "--hidden", "32"}, "made with --model lstm --hidden 16");

  const Words sample{CHAR_RNN, "--sample", folder / "whole", "--temperature", "0", "--length", "14", "--prompt"};
  CHECK(output_of(sample + Words{"ab"}) == verse + verse + "\n");
  check_refused(sample + Words{"az"}, "the prompt has the byte 0x7a");
}

TEST_CASE("char_rnn's two loops agree") {
  const Words program{CHAR_RNN, "--model", "gru", "--hidden",     "16", "--layers", "1", "--batch",
                      "500",    "--steps", "3",   "--iterations", "5",  "--length", "0", "--loop"};
  const auto loss = [&](const char* loop) { return figure(output_of(program + Words{loop}), "validation loss = "); };
  CHECK(std::abs(loss("scan") - loss("plain")) < 2e-3);
}

TEST_CASE("char_rnn says what is wrong with a file") {
  const Folder folder;
  check_refused({CHAR_RNN, "--text", folder / "absent"}, "absent\": No such file");
  check_refused({CHAR_RNN, "--text", folder.path}, "directory");
  check_refused({CHAR_RNN, "--text", folder.write("empty", "")}, "too short: it has 0 bytes");
  check_refused({CHAR_RNN, "--text", folder.write("short", std::string(4999, 'a'))}, "take 5000");
  check_refused({CHAR_RNN, "--text", folder / "short", "--save", folder / "short"}, "would overwrite the text");
  check_refused({CHAR_RNN, "--resume", fixture_path("tagger")}, "not a checkpoint of char_rnn");
}

TEST_CASE("fusion_demo finds the same result either way, and shows a picture, its kernel and what it compiles") {
  const Folder folder;
  const Outcome outcome = run({"KILN_CACHE_DIR=" + (folder / "cache").string(), FUSION_DEMO, "--elements", "1000",
                               "--size", "100", "--kernel", folder / "step.cl"});
  CAPTURE(outcome.out, outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(figure(outcome.out, "\nfused") == 1);
  CHECK(figure(outcome.out, "200 steps took ") < 210);
  CHECK(contains(outcome.out, "@@"));  // a crest
  for (const std::string& text : {outcome.out, folder.read("step.cl")}) {
    for (const char* part : {" = where(", "\nkernel ", " v0 = "}) CHECK(contains(text, part));
  }
  CHECK(contains(outcome.err, "[compiling 1 kernel]\n"));
  CHECK_FALSE(contains(outcome.out + outcome.err, "\033"));
}

TEST_CASE("option_pricing comes near Black and Scholes") {
  const std::string output = output_of({OPTION_PRICING, "--paths", "1000000"});
  for (const auto& [name, exact] :
       {std::pair{"price", 7.1281}, {"delta", 0.5024}, {"vega", 39.894}, {"rho", 43.113}, {"theta", -5.2828}}) {
    CHECK(std::abs(figure(output, name) / exact - 1) < 0.01);
  }
}
#endif

#ifdef WAVES
TEST_CASE("waves writes a picture, at two launches a step or fewer") {
  const Folder folder;
  const std::string output = output_of({WAVES, "--size", "100", "--time", "1", "--output", folder / "a.png"});
  CHECK(figure(output, "cells in ") < 410);
  CHECK(folder.read("a.png").starts_with("\x89PNG"));
  CHECK(folder.read("a.png").size() > 3000);  // still water would compress to far less
}
#else
TEST_CASE("waves") { skip("it is not built without libpng"); }
#endif

#ifdef WIND_TUNNEL
TEST_CASE("wind_tunnel's wake swerves in thin air, and settles in thick") {
  const Folder folder;
  const Words program{WIND_TUNNEL, "--height", "48", "--steps", "2500", "--pictures", "1", "--output", folder / "a"};
  CHECK(figure(output_of(program + Words{"--reynolds", "80"}), "swerves at ") > 0.2);
  CHECK(folder.read("a_1.png").starts_with("\x89PNG"));
  CHECK(figure(output_of(program + Words{"--reynolds", "10"}), "swerves at ") < 0.02);
}
#else
TEST_CASE("wind_tunnel") { skip("it is not built without libpng"); }
#endif

#ifdef TURBULENCE
TEST_CASE("turbulence keeps its energy and enstrophy without viscosity, and writes pictures") {
  const Folder folder;
  const Words program{TURBULENCE, "--size", "32", "--time", "1", "--pictures", "2", "--output", folder / "flow"};
  const std::string ideal = output_of(program + Words{"--viscosity", "0"});
  const std::string start = ideal.substr(0, ideal.find("flow_0.png"));
  for (const char* label : {"energy = ", "enstrophy = "})
    CHECK(std::abs(figure(ideal, label) / figure(start, label) - 1) < 2e-3);
  CHECK(folder.read("flow_2.png").starts_with("\x89PNG"));
  CHECK((folder.read("flow_2.png") != folder.read("flow_0.png")));

  // The energy falls at 2 * viscosity * enstrophy, of which the latter falls too.
  const std::string viscous = output_of(program + Words{"--viscosity", "0.001"});
  const double lost = figure(start, "energy = ") - figure(viscous, "energy = ");
  CHECK(lost < 0.002 * figure(start, "enstrophy = "));
  CHECK(lost > 0.002 * figure(viscous, "enstrophy = "));
}
#else
TEST_CASE("turbulence") { skip("it is not built without libpng and VkFFT"); }
#endif

#ifdef CONVNET
TEST_CASE("convnet learns from IDX files, gzipped or not, and refuses bad ones") {
  constexpr char count = 40;
  std::string images{0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 28, 0, 0, 0, 28}, labels{0, 0, 8, 1, 0, 0, 0, count};
  for (int i = 0; i < count; ++i) {  // the upper or the lower half is white
    labels += static_cast<char>(i % 2);
    for (int half = 0; half < 2; ++half) images.append(14 * 28, half == i % 2 ? '\xff' : '\0');
  }
  const Folder folder;
  output_of({"gzip", folder.write("train-images-idx3-ubyte", images)});
  folder.write("train-labels-idx1-ubyte", labels);
  folder.write("t10k-images.idx3-ubyte", images);
  folder.write("t10k-labels.idx1-ubyte", labels);
  const Words program{CONVNET, "--data", folder.path, "--epochs", "2", "--batch", "8"};
  CHECK(figure(output_of(program), "test accuracy = ") == 100);

  const auto check_file = [&](const std::string& name, const std::string& contents, const std::string& cause) {
    const std::string good = folder.read(name);
    folder.write(name, contents);
    check_refused(program, name + "\": " + cause);
    folder.write(name, good);
  };
  check_file("train-images-idx3-ubyte.gz", folder.read("train-images-idx3-ubyte.gz").substr(0, 90), "it is cut short");
  check_file("t10k-images.idx3-ubyte", std::string(images).replace(4, 1, "\x7f"), "it is cut short");
  check_file("t10k-images.idx3-ubyte", labels, "it has 1 axes, not 3");
  check_file("train-labels-idx1-ubyte", "label\n1\n", "it is not an IDX file");
  check_file("train-labels-idx1-ubyte", std::string(labels).replace(9, 1, "\x0a"), "it must hold 40 labels below 10");
  check_refused({CONVNET, "--data", folder / "absent"}, "dataset-fashion-mnist");
}
#else
TEST_CASE("convnet") { skip("it is not built without zlib"); }
#endif
