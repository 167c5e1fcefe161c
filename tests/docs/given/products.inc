const Array x = ones({2, 3}), w = ones({4, 3}), b = ones({4});
const Array images = ones({2, 3, 8, 8}), filters = ones({4, 3, 3, 3}), bias = ones({4});
const Array q = ones({2, 16, 64}), k = q, v = q, j = arange(16), i = j(_, newaxis);
