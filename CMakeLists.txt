cmake_minimum_required(VERSION 4.4)
project(varhold VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A parameter server that does not lose updates")
include(GNUInstallDirs)

option(VARHOLD_TESTS "Build the tests and examples" OFF)
option(VARHOLD_PYTHON "Build the Python package, as pip and the tests do anyway" OFF)
option(VARHOLD_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

# Clang builds the fuzzers.
if(NOT (CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16) AND
   NOT (CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "varhold needs GCC 16 or later, but ${CMAKE_C_COMPILER} is "
                      "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}. See docs/install.md.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1") # Assertions stay on.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE VH_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wmissing-prototypes
                    -Wno-missing-field-initializers -fno-semantic-interposition)
# protobuf-c starts each oneof as {0}, which by itself clears only a union's first member.
add_compile_options($<$<C_COMPILER_ID:GNU>:-fzero-init-padding-bits=unions>)
add_link_options(LINKER:--enable-new-dtags) # So that LD_LIBRARY_PATH comes first.
if(VARHOLD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# Loops that do arithmetic on tensors vectorise, and their integers wrap.
set(KERNEL_OPTIONS -fwrapv -fno-math-errno -fno-trapping-math)
if(NOT VARHOLD_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  list(APPEND KERNEL_OPTIONS -O3)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(BASE REQUIRED IMPORTED_TARGET glib-2.0 jansson libprotobuf-c)
pkg_check_modules(STORE REQUIRED IMPORTED_TARGET libzmq libsodium lmdb libisal libzip zlib snappy)
pkg_check_modules(MATH REQUIRED IMPORTED_TARGET openblas sleef libsodium libpcre2-8)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(FARMHASH_LIBRARY farmhash REQUIRED)

add_subdirectory(proto)

# What code inside the libraries, and the tests of that code, compile against.
add_library(varhold-internal INTERFACE)
target_include_directories(varhold-internal INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(varhold-internal SYSTEM INTERFACE ${PROJECT_BINARY_DIR})
target_link_libraries(varhold-internal INTERFACE PkgConfig::BASE Threads::Threads m)

function(varhold_library name)
  list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} SHARED ${sources})
  add_dependencies(${name} varhold-proto)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${name} PRIVATE varhold-internal)
  target_link_options(${name} PRIVATE LINKER:--as-needed LINKER:-Bsymbolic-functions
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

# No BLAS here, so that this library is safe inside a PyTorch process.
varhold_library(varhold common paramserver worker/client)
target_link_libraries(varhold PRIVATE varhold-proto PkgConfig::STORE ${CSV_LIBRARY})
add_library(varhold::varhold ALIAS varhold)

varhold_library(varhold-graph worker/graph worker/runtime worker/kernels)
target_link_libraries(varhold-graph PUBLIC varhold PRIVATE PkgConfig::MATH ${FARMHASH_LIBRARY}
                      ${CMAKE_DL_LIBS})

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS worker/kernels/*.c paramserver/rules/*.c
     common/bfloat16.c common/pooling.c)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "${KERNEL_OPTIONS}")

# An update must give the same bits wherever its runs are cut, and on whichever server it runs.
file(GLOB rule_sources CONFIGURE_DEPENDS paramserver/rules/*.c common/pooling.c)
set_property(SOURCE ${rule_sources} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)

add_subdirectory(http)
add_subdirectory(cli)

# What every package holds. Modules are loaded on demand, from beside the libraries.
set(VARHOLD_PROGRAMS varhold-cli varhold-cli-graph)
set(VARHOLD_LIBRARIES varhold varhold-graph)
set(VARHOLD_MODULES varhold-http)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(VARHOLD_PYTHON OR VARHOLD_TESTS OR SKBUILD)
  add_subdirectory(python)
endif()
if(VARHOLD_PYTHON OR VARHOLD_TESTS)
  add_subdirectory(scripts/benchmarks)
endif()

if(VARHOLD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
