# Builds as part of varhold's tests, or by itself against an installed varhold.
cmake_minimum_required(VERSION 4.4)
project(varhold-examples LANGUAGES C)
if(PROJECT_IS_TOP_LEVEL)
  find_package(varhold REQUIRED)
endif()

add_executable(example-store store.c)
target_link_libraries(example-store PRIVATE varhold::varhold)
