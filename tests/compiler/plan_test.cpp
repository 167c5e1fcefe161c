// Plans, pinned by their forms and by counting kernels.
// Needs no device.
#include <compiler/base/cost.hpp>
#include <compiler/emit/reduction_shape.hpp>
#include <compiler/emit/scope.hpp>
#include <compiler/plan/explain.hpp>
#include <kiln/kiln.hpp>
#include <numeric>

#include "../support/catch.hpp"
#include "../support/paper.hpp"

using namespace kiln;
using namespace kiln::test;
using detail::Plan;
using detail::Target;

namespace {

int64_t launches(const Arrays& outputs) {
  const Plan plan = plan_for(outputs);
  UNSCOPED_INFO(detail::plan_as_text(plan));
  return std::ssize(plan.commands);
}

int64_t bytes_allocated(const Plan& plan) {
  return std::accumulate(plan.buffer_bytes.begin(), plan.buffer_bytes.end(), int64_t{0});
}

/// How many arrays like `x` the plan reads or writes.
double passes_over(const Array& x, const Arrays& outputs) {
  const Plan plan = plan_for(outputs);
  UNSCOPED_INFO(detail::plan_as_text(plan));
  int64_t bytes = 0;
  for (const detail::Command& command : plan.commands) bytes += command.bytes;
  return static_cast<double>(bytes) / static_cast<double>(x.size() * size_of(x.dtype()));
}

// Formulas are functions, so that their temporaries are gone when they are planned.

Arrays lstm_cell(const Array& gates, const Array& c) {
  const auto [i, f, o, g] = split<4>(gates, -1);
  const Array next = sigmoid(f) * c + sigmoid(i) * tanh(g);
  return {sigmoid(o) * tanh(next), next};
}

Array softmax_of(const Array& x) {
  const Array e = exp(x - max(x, -1, keepdims));
  return e / sum(e, -1, keepdims);
}

Array layer_norm_of(const Array& x, const Array& gain, const Array& bias) {
  const Array centred = x - mean(x, -1, keepdims);
  return centred / sqrt(mean(centred * centred, -1, keepdims) + 1e-5) * gain + bias;
}

Array stencil(const Array& u) { return 0.5 * (u(range(_, -2)) + u(range(2, _))); }

Arrays with_gradients(const std::function<Array(const Arrays&)>& formula, const Arrays& at) {
  auto [value, results] = value_and_grad(formula, at);
  results.push_back(value);
  return results;
}

Arrays adam_step(int count) {
  Arrays results;
  for (int k = 0; k < count; ++k) {
    const Shape shape = k % 2 == 0 ? Shape{17 + k, 8 * k + 8} : Shape{30 * k + 1};
    const Array g = given(shape), m = 0.9 * given(shape) + 0.1 * g, v = 0.999 * given(shape) + 0.001 * g * g;
    results.insert(results.end(), {given(shape) - 1e-3 * m / (sqrt(v) + 1e-8), m, v});
  }
  return results;
}

}  // namespace

TEST_CASE("element-wise work is one launch, through views and with several outputs") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array a = given({1024, 1024}), b = given({1024, 1024});
  CHECK(launches({((a * b + 1) * a - b) * 0.5, a - b}) == 1);
  CHECK(launches(lstm_cell(given({50, 512}), given({50, 128}))) == 1);
  CHECK(launches(lstm_cell(given({50, 512}) + given({512}), given({50, 128}))) == 1);
  CHECK(launches({b + transpose(exp(a))}) == 1);
  CHECK(launches({stencil(a)}) == 1);
  CHECK(launches({concat({a + 1, b * a})}) == 1);
  CHECK(launches({where(random::uniform(a.shape()) < 0.5, take(a, given({1024}, i32), 0), 0)}) == 1);
  CHECK(launches({transpose(a)(range(1, _))}) == 0);
  CHECK(plan_for({(a * b + 1) * a}, {.fusion = false}).commands.size() == 3);
}

TEST_CASE("a gather from a column of a pending matrix computes only that column") {
  const OnPaper device(paper::gpu);
  const Array a = given({4096}), rows = given({8}, i32);
  const Array taken = take((expand_dims(a, 1) * a)(_, 3), rows, 0);
  CHECK(bytes_allocated(plan_for({taken})) <= 2 * 4 * a.size());
}

TEST_CASE("reductions along rows are one launch with all around them") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  for (const int64_t length : {10, 65, 1024, 4097, 50257}) {
    INFO(length);
    const Array x = given({2048, length});
    CHECK(launches({softmax_of(x)}) == 1);
    CHECK(launches({layer_norm_of(x * 2, given({length}), given({length}))}) == 1);
    CHECK(launches({sum(x, 1), max(x, 1), argmin(x, 1)}) == 1);
    CHECK(bytes_allocated(plan_for({softmax_of(x)})) == 4 * x.size());
  }
  const Array x = given({2048, 1000}), weights = given({2048, 1000});
  CHECK(launches(with_gradients([&](const Arrays& a) { return sum(softmax_of(a[0]) * weights); }, {x})) <= 2);
}

TEST_CASE("long sums are at most two launches, with little memory between them") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array a = given({65536, 1024}), b = given({65536, 1024});
  for (const Array& total : Arrays{sum((a - b) * (a - b)), sum(a * b, 0)}) {
    CHECK(launches({total}) <= 2);
    CHECK(bytes_allocated(plan_for({total})) <= 8 * a.size() / 100);
  }
}

TEST_CASE("folds that depend on each other read long lines once") {
  const OnPaper device(paper::h100);
  const Array x = given({3 << 22}), tall = given({1 << 16, 256}), images = given({64, 3, 224, 224});
  CHECK(passes_over(x, {mean(x), var(x), max(x)}) < 1.01);
  CHECK(passes_over(x, {logsumexp(x, 0)}) < 1.01);
  CHECK(passes_over(x, {softmax(x)}) < 3.01);
  CHECK(passes_over(tall, {mean(tall, 0), var(tall, 0)}) < 1.1);
  CHECK(passes_over(images, {mean(images, {0, 2, 3}), var(images, {0, 2, 3})}) < 1.01);
  const Array slice = x(range(1 << 22, _));
  CHECK(passes_over(slice, {mean(slice), var(slice)}) < 1.01);
}

TEST_CASE("a sum over all pairs stores nothing of their size") {
  const OnPaper device(GENERATE(paper::h100, paper::cpu));
  const Array points = given({4096, 3});
  const auto forces = [&] {
    const Array d = points(newaxis) - points(_, newaxis), squared = sum(d * d, -1, keepdims) + 0.01;
    return sum(d / (squared * sqrt(squared)), 1);
  };
  CHECK(launches({forces()}) == 1);
  CHECK(passes_over(points, {forces()}) < 3);
}

TEST_CASE("a norm's gradient computes its rows again, and goes by them") {
  const OnPaper device(paper::h100);
  const auto with_slopes = [](const Array& weight, const Arrays& at, const std::function<Array(const Arrays&)>& f) {
    return value_and_grad([&](const Arrays& v) { return sum(f(v) * weight); }, at).grads;
  };
  const Array x = given({16384, 1024}), gain = given({1024}), g = given(x.shape());
  const auto layer = [](const Arrays& v) { return nn::layer_norm(v[0], {1024}, {.weight = v[1]}); };
  CHECK(passes_over(x, with_slopes(g, {x, gain}, layer)) < 5.1);
  const auto turned = [](const Arrays& v) { return softmax(transpose(v[0])); };
  CHECK(launches(with_slopes(g, {given({1024, 16384})}, turned)) == 1);
  const Array cube = given({32, 2048, 256});
  CHECK(launches({cube - max(cube, {0, 2}, keepdims)}) == 1);
}

TEST_CASE("a small gradient of a transpose is one launch") {
  const OnPaper device(paper::h100);
  const auto normalised = [](const Arrays& v) {
    const Array x = transpose(v[0]) + v[1];
    return Arrays{x * rsqrt(mean(x * x, 0, keepdims))};
  };
  CHECK(launches(vjp(normalised, {given({90, 7}), given({7, 90})}, {given({7, 90})}).derivatives) == 1);
}

TEST_CASE("a fold has an array turned for it only if it would waste more than the copy costs") {
  const OnPaper device(paper::h100);
  const auto copies = [](const Shape& shape) {
    return forms_for({softmax(transpose(given(shape), {2, 0, 1}))}).changed_by("untangle");
  };
  CHECK(copies({128, 9, 16384}));
  CHECK_FALSE(copies({128, 9, 128}));
  CHECK_FALSE(copies({8, 512, 4096}));
}

TEST_CASE("the cost model ranks a fused plan before the unfused one") {
  const Target target = GENERATE(paper::h100, paper::cpu);
  const OnPaper device(target);
  const auto cost_of = [&](const Arrays& outputs, bool fusion) {
    int64_t total = 0;
    for (const detail::Command& command : plan_for(outputs, {.fusion = fusion}).commands)
      total += detail::cost({.launches = 1, .bytes = command.bytes, .operations = command.operations}, target);
    return total;
  };
  for (const int64_t rows : {4, 65536}) {
    const Array x = given({rows, 1024}), gain = given({1024});
    for (const Arrays& outputs : {Arrays{softmax_of(x)}, Arrays{layer_norm_of(x, gain, gain)},
                                  Arrays{sum(x * x * gain, 0)}, lstm_cell(x, given({rows, 256}))}) {
      CHECK(cost_of(outputs, true) < cost_of(outputs, false));
    }
  }
}

TEST_CASE("a broadcast value is stored once that costs less, and the plan gives both estimates") {
  const OnPaper device(GENERATE(paper::h100, paper::cpu));
  const auto plan = [](int64_t rows) { return plan_for({given({rows, 96}) * sigmoid(given({96}))}); };
  CHECK(plan(1000).commands.size() == 1);
  CHECK(plan(1000).notes.empty());
  CHECK(plan(1000000).commands.size() == 2);
  const std::string text = detail::plan_as_text(plan(1000000));
  CHECK(contains(text, "96 elements is stored, for about "));
  CHECK(contains(text, "5.0 us. To compute it at each use would take "));
}

TEST_CASE("cross-entropy with its gradient is at most three launches") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  for (const Shape& shape : {Shape{128, 10}, Shape{2500, 65}, Shape{4096, 50257}}) {
    INFO(shape);
    const Array labels = given({shape[0]}, i64), logits = given(shape);
    const auto by_one_hot = [&](const Arrays& x) {
      return -mean(sum(log(softmax_of(x[0])) * one_hot(labels, shape[1]), -1));
    };
    const auto by_index = [&](const Arrays& x) {
      return -mean(take_along_axis(log_softmax(x[0]), labels(_, newaxis)));
    };
    const auto by_total = [&](const Arrays& x) {
      return -sum(log_softmax(x[0]) * one_hot(labels, shape[1])) / shape[0];
    };
    CHECK(launches(with_gradients(by_total, {logits})) <= 3);
    CHECK(launches(with_gradients(by_one_hot, {logits})) <= 3);
    CHECK(launches(with_gradients(by_index, {logits})) <= 3);
  }
}

TEST_CASE("an optimiser's step is as few launches as the arguments allow") {
  const OnPaper gpu(paper::h100);
  CHECK(launches(adam_step(20)) == 1);
  // Each of the 20 has 7 pointers, so they cannot fit in 1,024 bytes.
  const OnPaper cpu(paper::cpu);
  CHECK(launches(adam_step(20)) == 2);
}

TEST_CASE("a small scatter is one launch, with no copy of its base and no zeros") {
  const OnPaper device(paper::h100);
  const Array table = given({500, 64}), rows = given({300}, i32), updates = given({300, 64});
  CHECK(launches({index_add(table, rows, updates)}) == 1);
  CHECK(launches({index_add(zeros({500, 64}), rows, updates)}) == 1);
  CHECK(launches({scatter_max(table, given({300, 64}, i64), updates, 0)}) == 1);
  // A base that nothing else needs lends its buffer, to a last launch too.
  for (const int64_t count : {300, 300000}) {
    const Array sums = index_add(table * 2, given({count}, i32), given({count, 64}));
    const Plan plan = plan_for({sums});
    CHECK(std::count(plan.buffer_bytes.begin(), plan.buffer_bytes.end(), 500 * 64 * 4) == 1);
  }
}

TEST_CASE("a scatter computes its updates and its indices, unless something else needs them") {
  const OnPaper device(paper::h100);
  const Array table = given({500, 64}), rows = given({300}, i32), updates = given({300, 64});
  CHECK(launches({index_add(table, rows, updates * given({300, 1}))}) == 1);
  CHECK(launches({index_add(table, rows, transpose(given({64, 300}), {1, 0}))}) == 1);
  CHECK(launches({index_add(table, rows + 1, take(given({90, 64}), given({300}, i64), 0))}) == 1);
  CHECK(launches({bincount(rows, 500)}) == 1);
  const Array twice = updates * 2;
  CHECK(launches({index_add(table, rows, twice), twice}) == 2);
  // A large transpose has a better kernel of its own.
  CHECK(launches({index_add(given({9, 1 << 20}), given({40}, i32), transpose(given({1 << 20, 40}), {1, 0}))}) == 2);
}

TEST_CASE("a large gather is stored for a scatter that reads its updates twice") {
  const OnPaper device(paper::h100);
  const auto extra_launches = [](int64_t count, DType dtype) {
    const Array x = given({1 << 20}, dtype), base = given({1 << 20}, dtype), rows = given({count}, i32);
    const Array updates = given({count}, dtype), columns = given({count}, i32);
    return launches({index_add(base, rows, updates * x(columns))}) - launches({index_add(base, rows, updates)});
  };
  CHECK(extra_launches(1 << 24, f32) == 1);
  CHECK(extra_launches(1 << 18, f32) == 0);
  CHECK(extra_launches(1 << 24, i32) == 0);
}

TEST_CASE("a small gather from a short map takes from its inputs") {
  const OnPaper device(paper::h100);
  const Array x = astype(given({1280, 6})(ellipsis, range(1, 6)), bf16);
  CHECK(launches({roll(x, 1, 0) + roll(x, -1, 0) - x}) == 1);
  CHECK(launches({take(given({50000, 768}) * 2, given({64}, i32), 0)}) == 1);
  CHECK(launches({take(exp(given({500, 64})), given({1 << 20}, i32), 0)}) == 2);
}

TEST_CASE("the first few along any axis are one launch") {
  const OnPaper device(paper::h100);
  for (const int axis : {0, 1, 2}) CHECK(launches({topk(given({60, 70, 80}), 5, axis).indices}) == 1);
}

TEST_CASE("a product takes in the views before it and the maps after it") {
  const OnPaper device(paper::h100);
  const Array x = given({512, 256}), w = given({384, 256});
  CHECK(launches({tanh(matmul(x, transpose(w)) + given({384}))}) == 1);
}

TEST_CASE("a convolution of one channel slides, unless its sums are long and few") {
  const OnPaper device(paper::h100);
  const auto slides = [](int64_t length, int64_t window) {
    return plan_for({conv1d(given({1, 1, length}), given({1, 1, window}))}).sources.at(0).name == "conv_sliding_f32";
  };
  CHECK(slides(200, 100));
  CHECK(slides(1 << 22, 2000));
  CHECK_FALSE(slides(1'000'100, 1'000'000));
}

TEST_CASE("a cast enters a product's loads, unless the product would redo it many times") {
  const OnPaper device(paper::h100);
  const auto stores_cast = [](DType from, DType to, const Shape& weights, const auto& layer) {
    return launches({layer(astype(given(weights, from), to))}) > launches({layer(given(weights, to))});
  };
  const auto dense = [](int64_t rows) {
    return [=](const Array& w) { return matmul(given({rows, w.shape()[1]}, w.dtype()), transpose(w)); };
  };
  CHECK(stores_cast(f32, bf16, {3072, 768}, dense(8192)));
  CHECK(stores_cast(f32, bf16, {3072, 768}, dense(128)));
  CHECK_FALSE(stores_cast(f32, bf16, {3072, 768}, dense(8)));
  CHECK_FALSE(stores_cast(f32, bf16, {64, 64}, dense(512)));
  CHECK(stores_cast(bf16, f32, {3072, 768}, dense(8192)));
  CHECK_FALSE(stores_cast(bf16, f32, {3072, 768}, dense(128)));
  CHECK(stores_cast(f32, f16, {64, 64, 1, 1}, [](const Array& w) { return conv2d(given({32, 64, 56, 56}, f16), w); }));
  CHECK(stores_cast(f32, bf16, {768, 768}, [](const Array& w) { return matmul(given({512, 8, 768}, bf16), w); }));
}

TEST_CASE("what is read through overlapping views is stored, in buffers that are used again") {
  const OnPaper device(GENERATE(paper::h100, paper::cpu));
  const Array start = given({1 << 20});
  Array u = start;
  for (int step = 0; step < 40; ++step) u = stencil(u);
  const Forms forms = forms_for({u});
  const Plan& plan = forms.plan;
  CHECK(plan.commands.size() <= 40);
  CHECK(plan.sources.size() <= 4);
  CHECK(bytes_allocated(plan) <= 3 * 4 * start.size());
  CHECK(forms.sections.front().reason == "it is read through overlapping views");
}

TEST_CASE("a probe of each step does not keep the steps alive") {
  const OnPaper device(paper::h100);
  constexpr int steps = 500;
  constexpr int64_t size = 1 << 16, bytes = 4 * size;
  const auto probes = [&](bool stacked) {
    Array u = given({size}), total = 0;
    Arrays each;
    for (int step = 0; step < steps; ++step) {
      u = stencil(u);
      stacked ? each.push_back(u(7)) : void(total = total + u(7));
    }
    return Arrays{u, stacked ? stack(each) : total};
  };
  CHECK(bytes_allocated(plan_for(probes(true))) <= 12 * bytes);
  CHECK(bytes_allocated(plan_for(probes(false))) <= 200 * bytes);  // as many as one kernel reads

  const auto filled_by_rows = [](const Arrays& x) {
    Array rows = zeros({size / 4, 4});
    for (int step = 0; step < steps; ++step) rows.at(step) = x[0] * step;
    return sum(rows * rows);
  };
  CHECK(bytes_allocated(plan_for(with_gradients(filled_by_rows, {given({4})}))) <= 128 * bytes);
}

TEST_CASE("nor does a sum over the steps, which costs a GPU no launch") {
  const detail::Target target = GENERATE(paper::h100, paper::cpu);
  const OnPaper device(target);
  constexpr int64_t size = 1 << 18, bytes = 4 * size;
  const auto solver = [&](bool adds_up) {
    Array x = given({size}), p = given({size});
    for (int step = 0; step < 40; ++step) {
      const Array alpha = 1 / sum(p * p);
      if (adds_up) x = x + alpha * p;
      p = p * alpha + 1;
    }
    return plan_for({x, p});
  };
  const auto plan = solver(true);
  CHECK(bytes_allocated(plan) <= 6 * bytes);
  CHECK(plan.commands.size() <= solver(false).commands.size() + (target.gpu ? 1 : 40));
}

TEST_CASE("equal work is done once") {
  const OnPaper device(paper::h100);
  const Array x = given({1000});
  const auto twice = [&] { return exp(x * 2) + exp(x * 2); };
  const Forms forms = forms_for({twice()});
  REQUIRE(forms.sections.size() == 1);
  CHECK(std::ranges::count(forms.sections[0].code, detail::Op::exp, &detail::Instruction::op) == 1);
}

TEST_CASE("no kernel passes a lesser device's limits, or mentions double") {
  const OnPaper device(paper::least);
  Array many = given({300});
  for (int k = 0; k < 300; ++k) many = many + given({600})(range(k % 2, _, 2));
  Arrays outputs = adam_step(40);
  outputs.insert(outputs.end(),
                 {many, softmax_of(given({9, 50257})), sum(given({70000, 64}), 0), mean(given({99}, i64)),
                  matmul(given({512, 512}), given({512, 512})), random::normal({99}) * 0.1});
  const Plan plan = plan_for(outputs);
  for (const detail::Command& command : plan.commands) {
    const detail::KernelSource& source = plan.sources.at(command.kernel);
    INFO(source.text);
    int bytes = 0;
    for (const detail::PlanArgument& argument : command.arguments) bytes += argument.size;
    CHECK(bytes <= paper::least.argument_bytes);
    CHECK(command.arguments.size() <= 128);
    CHECK(source.group_size <= paper::least.max_group_size);
    CHECK_FALSE(source.needs_f64);
    CHECK_FALSE(contains(std::accumulate(source.helpers.begin(), source.helpers.end(), source.text), "double"));
  }
}

TEST_CASE("a CPU with 32-byte registers takes two for a long function, and a page of columns") {
  Target narrow = paper::cpu;
  narrow.vector_bytes = 32;
  const OnPaper device(narrow);
  const auto width_of_map = [&](const Array& output) {
    return detail::cpu_width(forms_for({output}).sections.at(0), narrow, output.size());
  };
  const auto shape_of_reduction = [&](const Array& output) {
    const Forms forms = forms_for({output});
    return detail::reduction_shape(forms.graph, forms.sections.at(0), narrow);
  };
  const Array a = given({4096, 1024});
  CHECK(width_of_map(a + 1) == 8);
  CHECK(width_of_map(exp(a)) == 16);
  CHECK(shape_of_reduction(softmax_of(a)).width == 16);
  CHECK(shape_of_reduction(softmax_of(given({4096, 10}))).width == 8);
  CHECK(shape_of_reduction(sum(a, 0)).block == 128);
}

TEST_CASE("a device on paper takes ordinary array code, but gives no value") {
  const OnPaper device(GENERATE(from_range(paper::all)));
  const Array xs = random::normal({20, 4, 8}) + array({1, 2, 3, 4, 5, 6, 7, 8});
  const auto loss = [&](const Arrays& w) {
    const auto cell = [&](const Arrays& h, const Arrays& x) {
      return ScanResult{{tanh(x[0] + matmul(h[0], w[0]))}, {}};
    };
    return sum(scan(cell, {zeros({4, 8})}, {xs}).carry[0]);
  };
  const Arrays outputs = with_gradients(loss, {given({8, 8})});
  CHECK(launches(outputs) < 20);
  CHECK(contains(message_of<DeviceError>([&] { eval(outputs); }), "on paper"));
}
