# A project of its own: copy this folder anywhere, then
#   cmake -B build -DVARHOLD_DIR=PATH/TO/varhold && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(varhold-example-plugin LANGUAGES C)

set(VARHOLD_DIR "" CACHE PATH "varhold's source folder, after scripts/build")
find_path(VARHOLD_INCLUDE varhold/kernel.h HINTS ${VARHOLD_DIR}/include REQUIRED)
find_library(VARHOLD_GRAPH varhold-graph HINTS ${VARHOLD_DIR}/build/lib REQUIRED)
find_library(VARHOLD_CORE varhold HINTS ${VARHOLD_DIR}/build/lib REQUIRED)

add_library(example MODULE plugin.c)
target_include_directories(example PRIVATE ${VARHOLD_INCLUDE})
target_link_libraries(example PRIVATE ${VARHOLD_GRAPH} ${VARHOLD_CORE})
