Array x = array({1, 2, 3, 4}, {2, 2}, f32);
const Arrays loss_and_grads{sum(x * x), 2 * x};
