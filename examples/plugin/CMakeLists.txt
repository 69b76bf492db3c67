# A project of its own: install varhold, copy this folder anywhere, then
#   cmake -B build && cmake --build build
cmake_minimum_required(VERSION 4.4)
project(varhold-example-plugin LANGUAGES C)
find_package(varhold REQUIRED)

add_library(example MODULE plugin.c)
target_link_libraries(example PRIVATE varhold::graph)
