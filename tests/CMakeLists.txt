pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(varhold-test-support STATIC ${support_sources})
add_dependencies(varhold-test-support varhold-proto)
target_link_libraries(varhold-test-support PUBLIC varhold varhold-internal PkgConfig::STORE PkgConfig::CMOCKA)
target_compile_definitions(varhold-test-support PUBLIC VH_TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                       VH_TEST_BUILD_DIR="${PROJECT_BINARY_DIR}")

# Each tests/FOLDER/test_NAME.c is a program and a test, both called FOLDER_test_NAME.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${test_sources})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE varhold-test-support)
  if(source MATCHES "^worker/(graph|runtime|kernels)/")
    target_link_libraries(${name} PRIVATE varhold-graph)
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

# Plugins see only the public headers.
add_library(example-plugin MODULE ${PROJECT_SOURCE_DIR}/examples/plugin/plugin.c)
add_library(faulty-plugin MODULE worker/kernels/faulty_plugin.c)
target_link_libraries(example-plugin PRIVATE varhold-graph)
target_link_libraries(faulty-plugin PRIVATE varhold-graph)
add_dependencies(worker_kernels_test_plugin example-plugin faulty-plugin)

add_subdirectory(fuzz)
