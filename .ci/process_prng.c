// Rust's libraries, such as pydantic's, take their random bytes from bcryptprimitives.dll.
// Wine 8 lacks it, so .ci/platforms builds this in its place.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) {
  return RtlGenRandom(bytes, count);
}
