cmake_minimum_required(VERSION 3.18)
project(feedline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# cpp/*.cpp are kernels that know nothing of Python; cpp/bindings/ exposes them.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE ${sources})
target_include_directories(_core PRIVATE cpp)
target_compile_options(_core PRIVATE -Wall -Wextra)
# A fused multiply-add rounds differently, and pixels must not depend on the CPU.
set_source_files_properties(cpp/resample.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

install(TARGETS _core LIBRARY DESTINATION feedline)
