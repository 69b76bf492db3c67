add_library(fuzz-targets STATIC checkpoints.c engine.c files.c graphs.c pieces.c replies.c scenarios.c)
target_link_libraries(fuzz-targets PUBLIC varhold-test-support varhold-graph)
target_link_libraries(fuzz_test_inputs PRIVATE fuzz-targets)

# Only scripts/fuzz builds this, with clang.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.c mutate.c)
target_link_libraries(fuzzer PRIVATE fuzz-targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
