// Most headers declare, and a sibling .ipp file defines. Header-only, kiln.hpp includes every .ipp file and the
// definitions are inline; with kiln::compiled each .ipp file is a translation unit of the library.
#pragma once

#ifdef KILN_COMPILED
#define KILN_INLINE
#else
#define KILN_INLINE inline
#endif
