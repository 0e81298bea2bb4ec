cmake_minimum_required(VERSION 3.21...4.1)
if(NOT SKBUILD)
  set(SKBUILD_PROJECT_VERSION 0)
endif()
project(ulmc VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "ulmc needs the vector types of GCC or Clang. On Windows, put MinGW-w64's g++ on PATH.")
endif()

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # There are no modules, and Clang may lack the scanner.

option(ULMC_BENCHMARKS "Build the C++ microbenchmarks instead of the Python modules" OFF)
option(ULMC_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(ULMC_LEVELS local CACHE STRING
    "Instruction sets to build: local (the baseline and this machine's best), all, or a list")

find_package(Eigen3 3.4 REQUIRED NO_MODULE PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

add_library(ulmc_core INTERFACE)
target_include_directories(ulmc_core INTERFACE cpp/include)
target_link_libraries(ulmc_core INTERFACE Eigen3::Eigen)
target_compile_features(ulmc_core INTERFACE cxx_std_20)
# Without the first two, loops with a square root or a choice are not vectorised. No result changes.
target_compile_options(ulmc_core INTERFACE -fno-math-errno -fno-trapping-math -Wall -Wextra
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-array-bounds>)
if(MINGW)
  # Windows aligns the stack to 16 bytes only, and GCC would spill wider vectors as if it did more.
  target_compile_options(ulmc_core INTERFACE -Wa,-mbig-obj $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  target_compile_definitions(ulmc_core INTERFACE MS_WIN64)
  target_link_options(ulmc_core INTERFACE -static)  # Users do not have MinGW's libraries.
endif()
if(ULMC_SANITIZE)
  set(ULMC_SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=undefined)
  target_compile_options(ulmc_core INTERFACE ${ULMC_SANITIZERS} -O1 -g1 -UNDEBUG)
  target_link_options(ulmc_core INTERFACE ${ULMC_SANITIZERS})
endif()

if(ULMC_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(micro bench/micro.cpp)
  target_link_libraries(micro PRIVATE ulmc_core benchmark::benchmark_main)
  target_compile_options(micro PRIVATE -march=native)
  return()
endif()

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

# A level is an instruction set. Its features give both the compiler's flags and the test of whether
# a CPU can run it. The levels' names sort from the oldest to the newest.
set(features_v3 avx2 fma bmi bmi2)
set(features_v4 ${features_v3} avx512f avx512dq avx512vl avx512bw avx512cd)
set(flags_v4 -mprefer-vector-width=512)
set(all_levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND all_levels v3 v4)
endif()
foreach(level IN LISTS all_levels)
  set(runs_${level} true)
  foreach(feature IN LISTS features_${level})
    list(APPEND flags_${level} -m${feature})
    string(APPEND runs_${level} " && __builtin_cpu_supports(\"${feature}\")")
  endforeach()
endforeach()

# A cross-compile cannot ask the machine that it builds for, so it builds every level.
if(ULMC_LEVELS STREQUAL "all" OR (ULMC_LEVELS STREQUAL "local" AND CMAKE_CROSSCOMPILING))
  set(levels ${all_levels})
elseif(ULMC_LEVELS STREQUAL "local")
  include(CheckCXXSourceRuns)
  foreach(level IN LISTS all_levels)
    check_cxx_source_runs("int main() { return !(${runs_${level}}); }" ULMC_RUNS_${level})
    if(ULMC_RUNS_${level})
      set(best ${level})
    endif()
  endforeach()
  set(levels baseline ${best})
else()
  set(levels ${ULMC_LEVELS})
endif()
list(REMOVE_DUPLICATES levels)
list(SORT levels)

# The bindings are compiled once, and the core once for each level, under its own names. The levels
# still share templates of the standard library. The linker keeps the first copy of each, so they are
# linked from the oldest up, and no level ever calls code that was compiled for a newer one.
pybind11_add_module(_core NO_EXTRAS cpp/bindings/module.cpp)
foreach(level IN LISTS levels)
  if(NOT level IN_LIST all_levels)
    message(FATAL_ERROR "ULMC_LEVELS has ${level}, but this processor's levels are ${all_levels}")
  endif()
  add_library(core_${level} OBJECT cpp/src/core.cpp)
  set_target_properties(core_${level} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(core_${level} PRIVATE ulmc_core)
  target_compile_options(core_${level} PRIVATE ${flags_${level}})
  target_compile_definitions(core_${level} PRIVATE ulmc=ulmc_${level} Eigen=Eigen_${level})
  target_link_libraries(_core PRIVATE $<TARGET_OBJECTS:core_${level}>)
  add_dependencies(_core core_${level})
  string(APPEND ULMC_BUILT "ULMC_LEVEL(${level}, ${runs_${level}})")
endforeach()

# What gains nothing from newer instructions is compiled for the oldest level alone. It joins that
# level's translation unit, since another would spend about ten seconds on the same headers.
list(GET levels 0 oldest)
target_sources(core_${oldest} PRIVATE cpp/src/once.cpp)
set_target_properties(core_${oldest} PROPERTIES UNITY_BUILD ON)

target_link_libraries(_core PRIVATE ulmc_core)
target_compile_definitions(_core PRIVATE "ULMC_LEVELS=${ULMC_BUILT}" ULMC_VERSION="${PROJECT_VERSION}")
install(TARGETS _core DESTINATION ulmc)
