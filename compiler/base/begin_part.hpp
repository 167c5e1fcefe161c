// Each header that programs include has its files between this one and end_part.hpp. So neither has a guard.

// <windows.h> makes macros of these names.
#ifdef _WIN32
#pragma push_macro("min")
#pragma push_macro("max")
#pragma push_macro("near")
#pragma push_macro("far")
#pragma push_macro("small")
#undef min
#undef max
#undef near
#undef far
#undef small
#endif

// At -O3, GCC takes the variant in a temporary Value for uninitialised.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
