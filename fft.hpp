// Fourier transforms and signals. This header is optional: a program that includes it links kiln::fft too, which brings
// VkFFT.
#pragma once

#if !__has_include(<vkFFT.h>)
#error "<kiln/fft.hpp> needs VkFFT. Install it (libvkfft-dev), and link kiln::fft."
#endif

#include "kiln.hpp"
#include "ops/fft/frequencies.hpp"
#include "ops/fft/signals.hpp"
#include "ops/fft/transforms.hpp"
#include "ops/fft/windows.hpp"
