cmake_minimum_required(VERSION 3.21...4.1)
if(NOT SKBUILD)
  set(SKBUILD_PROJECT_VERSION 0)
endif()
project(ulmc VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

option(ULMC_BENCHMARKS "Build the C++ microbenchmarks instead of the Python modules" OFF)
option(ULMC_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(ULMC_DEFAULT_LEVELS baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND ULMC_DEFAULT_LEVELS v3 v4)
endif()
set(ULMC_LEVELS "${ULMC_DEFAULT_LEVELS}" CACHE STRING "Instruction sets to build, the oldest first")

# Exactly the features that cpp/bindings/module.cpp asks the CPU for.
set(ULMC_FLAGS_v3 -mavx2 -mfma -mbmi -mbmi2)
set(ULMC_FLAGS_v4 ${ULMC_FLAGS_v3} -mavx512f -mavx512dq -mavx512vl -mavx512bw -mavx512cd
                  -mprefer-vector-width=512)

find_package(Eigen3 3.4 REQUIRED NO_MODULE PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

add_library(ulmc_core INTERFACE)
target_include_directories(ulmc_core INTERFACE cpp/include)
target_link_libraries(ulmc_core INTERFACE Eigen3::Eigen)
target_compile_features(ulmc_core INTERFACE cxx_std_20)
# Without the first two, loops with a square root or a choice are not vectorised. No result changes.
target_compile_options(ulmc_core INTERFACE -fno-math-errno -fno-trapping-math -Wall -Wextra
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-array-bounds>)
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

# The bindings are compiled once, and the core once for each level, under its own names. The levels
# still share templates of the standard library. The linker keeps the first copy of each, so they are
# linked from the oldest up, and no level ever calls code that was compiled for a newer one.
pybind11_add_module(_core NO_EXTRAS cpp/bindings/module.cpp)
foreach(level IN LISTS ULMC_LEVELS)
  add_library(core_${level} OBJECT cpp/src/core.cpp)
  set_target_properties(core_${level} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(core_${level} PRIVATE ulmc_core)
  target_compile_options(core_${level} PRIVATE ${ULMC_FLAGS_${level}})
  target_compile_definitions(core_${level} PRIVATE ulmc=ulmc_${level} Eigen=Eigen_${level})
  target_link_libraries(_core PRIVATE $<TARGET_OBJECTS:core_${level}>)
  add_dependencies(_core core_${level})
  string(APPEND ULMC_BUILT "ULMC_LEVEL(${level})")
endforeach()
target_link_libraries(_core PRIVATE ulmc_core)
target_compile_definitions(_core PRIVATE "ULMC_LEVELS=${ULMC_BUILT}" ULMC_VERSION="${PROJECT_VERSION}")
install(TARGETS _core DESTINATION ulmc)
