cmake_minimum_required(VERSION 3.18)
project(feedline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# cpp/*.cpp are kernels that know nothing of Python; cpp/bindings/ exposes them.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE ${sources})
target_link_libraries(_core PRIVATE Threads::Threads)
target_include_directories(_core PRIVATE cpp)
target_include_directories(_core SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_options(_core PRIVATE -Wall -Wextra)
# A fused multiply-add rounds differently, and results must not depend on the CPU.
set_source_files_properties(
  cpp/augment.cpp cpp/changes.cpp cpp/color.cpp cpp/float_images.cpp cpp/image_geometry.cpp cpp/log1p.cpp
  cpp/render.cpp cpp/resample.cpp cpp/resample_single.cpp
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math")
# GCC would join the choices within a pixel into branches, and then could not use vectors.
set_property(SOURCE cpp/float_images.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>)

option(FEEDLINE_SANITIZE "Build for fuzz/, with clang: sanitizers and coverage, whose runtime must be preloaded" OFF)
if(FEEDLINE_SANITIZE)
  # That runtime lacks the checks of vptr and function.
  target_compile_options(_core PRIVATE -O1 -gline-tables-only -fno-omit-frame-pointer
    -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  # With these, the spare capacity of a vector hides no overrun.
  target_compile_definitions(_core PRIVATE FEEDLINE_SANITIZE
    _GLIBCXX_ASSERTIONS _GLIBCXX_SANITIZE_VECTOR _GLIBCXX_SANITIZE_STD_ALLOCATOR)
  # Or the runtime's own copies of the vector's methods, which lack these checks, would stand in for ours.
  target_link_options(_core PRIVATE -Wl,-Bsymbolic)
endif()

install(TARGETS _core LIBRARY DESTINATION feedline)
