// Each pass that rewrites a graph, alone: its one job, and nothing where there is nothing to do.
// Needs no device.
#include <compiler/rewrite/align_operands.hpp>
#include <compiler/rewrite/fold_by_rows.hpp>
#include <compiler/rewrite/fold_vector_products.hpp>
#include <compiler/rewrite/lower_scans.hpp>
#include <compiler/rewrite/map_pieces.hpp>
#include <compiler/rewrite/simplify.hpp>
#include <compiler/rewrite/split_products.hpp>
#include <compiler/rewrite/split_reductions.hpp>
#include <compiler/rewrite/turn_channels.hpp>
#include <compiler/rewrite/unroll_folds.hpp>

#include "../../support/catch.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using namespace kiln::test;
using detail::Graph;
using detail::Kind;
using detail::Space;

namespace {

Graph simple(const Arrays& outputs) { return simplify(graph_for(outputs)).value(); }

int64_t count(const Graph& graph, Kind kind) { return std::ranges::count(graph.values, kind, &detail::Value::kind); }

std::vector<Space> folds(const Graph& graph) {
  std::vector<Space> spaces;
  for (const detail::Value& value : graph.values) {
    if (value.kind == Kind::reduce) spaces.push_back(value.space());
  }
  return spaces;
}

Array centred(const Array& x) { return x - max(x, 1, keepdims); }

Array running_sum(const Array& steps) {
  const auto body = [](const Arrays& total, const Arrays& x) { return ScanResult{{total[0] + x[0]}, {}}; };
  return scan(body, {given({steps.shape()[1]})}, {steps}).carry[0];
}

}  // namespace

TEST_CASE("simplify merges equal values and views of views, once") {
  const OnPaper device(paper::h100);
  const Array x = given({8, 16});
  const auto twice = [&] { return transpose(transpose(exp(x))) + exp(x); };
  const Graph graph = simple({twice()});
  CHECK(count(graph, Kind::map) == 2);
  CHECK(graph[graph.outputs[0]].inputs == std::vector{1, 1});
  CHECK_FALSE(simplify(graph));
}

TEST_CASE("lower_scans schedules a scan or unrolls it") {
  const OnPaper device(paper::h100);
  const Graph graph = graph_for({running_sum(given({5, 1000}))});
  const Graph scheduled = lower_scans(graph, paper::h100, true).value(),
              unrolled = lower_scans(graph, paper::h100, false).value();
  REQUIRE(count(scheduled, Kind::scan) == 1);
  CHECK(scheduled[scheduled[scheduled.outputs[0]].inputs[0]].loop().schedule->rows == 1000);
  CHECK(count(unrolled, Kind::scan) == 0);
  CHECK(count(unrolled, Kind::map) == 5);
  CHECK_FALSE(lower_scans(unrolled, paper::h100, true));
}

TEST_CASE("a scheduled scan keeps its inputs when a later pass renumbers them") {
  const OnPaper device(paper::h100);
  const Forms forms = forms_for({running_sum(reshape(sum(given({20, 1 << 20}), 1), {5, 4}))});
  REQUIRE(forms.changed_by("split_reductions"));
  REQUIRE(forms.schedules().size() == 1);
  CHECK(forms.plan.commands.size() == 3);
  CHECK(forms.plan.commands.back().after == std::vector{1});
}

TEST_CASE("fold_by_rows takes a total row by row, if what it folds goes by rows") {
  const OnPaper device(paper::h100);
  const Array x = given({2048, 100});
  const std::vector<Space> expected{{2048, 100}, {2048, 100}, {1, 2048}};
  CHECK(folds(fold_by_rows(simple({sum(centred(x))}), paper::h100).value()) == expected);
  CHECK(folds(fold_by_rows(simple({sum(centred(x), 1), sum(centred(x))}), paper::h100).value()) == expected);
  CHECK_FALSE(fold_by_rows(simple({sum(x * x)}), paper::h100));
  CHECK_FALSE(fold_by_rows(simple({sum(centred(given({2, 1 << 20})))}), paper::h100));  // its rows will be cut
}

TEST_CASE("turn_channels turns images once for a chain of convolutions, and only where that pays") {
  const OnPaper device(paper::h100);
  const auto layer = [](const Array& x) {
    return maximum(conv2d(x, given({64, 64, 3, 3}, x.dtype()), {.padding = 1}) + given({64, 1, 1}, x.dtype()), 0);
  };
  const Array x = given({32, 64, 28, 28}, f16);
  const auto turns = [&](const auto& program, bool fusion) {
    const Array result = program();
    const Graph graph = turn_channels(simple({result}), paper::h100, fusion).value();
    return std::ranges::count_if(graph.values, [&](const detail::Value& value) {
      return value.kind == Kind::map && value.op == detail::Op::copy && value.size == x.size();
    });
  };
  const auto residual = [&](const Array& input) { return layer(layer(input)) + input; };
  const auto network = [&] { return layer(residual(layer(x))); };
  CHECK(turns(network, true) == 1);
  CHECK(turns(network, false) == 4);
  CHECK(turns([&] { return layer(layer(x) + x); }, true) == 2);  // the sum would have to turn x
  CHECK_FALSE(turn_channels(simple({layer(given({32, 64, 28, 28}))}), paper::h100, true));
  CHECK_FALSE(turn_channels(simple({layer(given({1, 64, 8, 8}, f16))}), paper::h100, true));
  const Array stem = conv2d(given({64, 3, 224, 224}, f16), given({64, 3, 7, 7}, f16));
  CHECK_FALSE(turn_channels(simple({stem}), paper::h100, true));
  set_matmul_precision(Precision::tf32);
  const Array wide = conv2d(given({128, 3, 128, 128}), given({96, 3, 11, 11}));
  set_matmul_precision(Precision::f32);
  CHECK_FALSE(turn_channels(simple({wide}), paper::h100, true));  // a fourth channel would cost more than it gains
}

TEST_CASE("turn_channels turns large images back for a depthwise convolution whose result has its channels first") {
  const OnPaper device(paper::h100);
  const auto turned = [](const Shape& nhwc) {
    const Array y = conv2d(transpose(given(nhwc), {0, 3, 1, 2}), given({nhwc[3], 1, 3, 3}), {.groups = nhwc[3]});
    return turn_channels(simple({y}), paper::h100, true);
  };
  const Graph graph = turned({16, 64, 64, 128}).value();
  CHECK(graph[graph[graph.outputs[0]].inputs[0]].op == detail::Op::copy);
  CHECK_FALSE(turned({1, 64, 64, 128}));
  CHECK_FALSE(turned({16, 512, 512, 3}));
}

TEST_CASE("fold_by_rows lets a long fold share the rows of a shorter one") {
  const OnPaper device(paper::h100);
  const Array x = given({1024, 4096});
  const std::vector<Space> expected{{1024, 4096}, {1024, 4096}, {1, 1024}};
  CHECK(folds(fold_by_rows(simple({max(x, 1), sum(x * 2)}), paper::h100).value()) == expected);
  CHECK_FALSE(fold_by_rows(simple({max(x, 1), sum(transpose(x))}), paper::h100));
}

TEST_CASE("unroll_folds makes a map of a short fold inside a long one") {
  const OnPaper device(paper::h100);
  const Array x = given({512, 1024, 3});
  CHECK(folds(unroll_folds(simple({min(sum(x, 2), 1)}), paper::h100).value()) == std::vector<Space>{{512, 1024}});
  CHECK(folds(unroll_folds(simple({sum(x / sum(x, 2, keepdims), 1)}), paper::h100).value()) ==
        std::vector<Space>(3, {512, 1024}));
  CHECK_FALSE(unroll_folds(simple({x / sum(x, 2, keepdims)}), paper::h100));
}

TEST_CASE("split_reductions cuts rows that are too few to fill the device") {
  const OnPaper device(paper::h100);
  const std::vector<Space> expected{{2, 1 << 20, 1, 264}, {2, 264}};
  CHECK(folds(split_reductions(simple({max(given({2, 1 << 20}), 1)}), paper::h100).value()) == expected);
  CHECK_FALSE(split_reductions(simple({max(given({2048, 1 << 20}), 1)}), paper::h100));
}

TEST_CASE("fold_vector_products sums over a computed matrix the way it is computed, unless it is stored anyway") {
  const OnPaper device(paper::h100);
  const Array matrix = tanh(given({300, 200})), v = given({200}), u = given({300});
  const auto folded = [](const Arrays& outputs) { return fold_vector_products(simple(outputs), paper::h100); };
  for (const Array& product : {matmul(matrix, v), matmul(v, transpose(matrix))})
    CHECK(folds(folded({product}).value()) == std::vector<Space>{{300, 200, 1}});
  for (const Array& product : {matmul(u, matrix), matmul(transpose(matrix), u)})
    CHECK(folds(folded({product}).value()) == std::vector<Space>{{1, 300, 200}});
  CHECK_FALSE(folded({matmul(matrix, v), matrix}));
  CHECK_FALSE(folded({matmul(matrix, given({200, 2}))}));
  CHECK_FALSE(folded({matmul(given({300, 200}), tanh(v))}));
}

TEST_CASE("fold_vector_products takes outer products, and batches of vectors that fill the device") {
  const OnPaper device(paper::h100);
  const auto folded = [](const Array& output) { return fold_vector_products(simple({output}), paper::h100); };
  const Graph outer = folded(matmul(given({300, 1}), given({1, 200}))).value();
  CHECK(count(outer, Kind::product) + count(outer, Kind::reduce) == 0);
  const auto batch = [](int64_t count) { return matmul(given({count, 1, 100}), given({count, 100, 30})); };
  CHECK(folds(folded(batch(512)).value()) == std::vector<Space>{{512, 100, 30}});
  CHECK_FALSE(folded(batch(32)));
}

TEST_CASE("align_operands copies odd rows once, and only for products that repay it") {
  const OnPaper device(paper::h100);
  const Array odd = given({4096, 50257}, bf16), words = given({50257, 768}, bf16), x = given({4096, 768}, bf16);
  const Graph both = simple({matmul(odd, words), matmul(transpose(odd), x)});
  const Graph graph = align_operands(both, paper::h100).value();
  REQUIRE(count(graph, Kind::place) == 1);
  CHECK(std::ranges::find(graph.values, Kind::place, &detail::Value::kind)->size == 4096 * 50272);
  CHECK_FALSE(align_operands(both, paper::a100));
  CHECK_FALSE(align_operands(simple({matmul(odd, given({50257, 8}, bf16))}), paper::h100));
  CHECK_FALSE(align_operands(simple({matmul(x, transpose(words))}), paper::h100));
}

TEST_CASE("split_products cuts long sums with few results, and adds their parts in f32") {
  const OnPaper device(paper::h100);
  const Graph graph =
      split_products(simple({matmul(given({16, 65536}, f16), given({65536, 16}, f16))}), paper::h100).value();
  const detail::Value &rounded = graph[graph.outputs[0]], &total = graph[rounded.inputs[0]],
                      &partial = graph[total.inputs[0]];
  CHECK(rounded.dtype == f16);
  CHECK(partial.dtype == f32);
  CHECK(partial.contraction().parts > 1);
  CHECK(total.space() == Space{1, partial.contraction().parts, 256});
  CHECK_FALSE(split_products(simple({matmul(given({4096, 4096}), given({4096, 4096}))}), paper::h100));
}

TEST_CASE("map_pieces takes maps into a large place, where nothing else needs that") {
  const OnPaper paper(paper::gpu);
  const Array a = given({2048, 1024}), b = given({2048, 1024}), square = given({2048, 2048});
  const auto changes = [](const Arrays& outputs) { return map_pieces(simple(outputs), paper::gpu).has_value(); };
  const auto mapped = [&] { return tanh(concat({a, b}, 1)); };
  const Array scaled = mapped() * square, multiplied = matmul(mapped(), square);
  CHECK(plan_for({scaled}).commands.size() == 1);
  CHECK(changes({multiplied}));

  const Arrays others{tanh(concat({given({8, 64}), given({8, 64})}, 1)), tanh(stack({a, b}, 2)), sum(mapped()),
                      mapped() + matmul(square, square), mapped() + concat({b, a}, 1)};
  for (const Array& other : others) CHECK_FALSE(changes({other}));
  const Array named = concat({a, b}, 1);
  CHECK_FALSE(changes({tanh(named)}));
}
