add_executable(example-store store.c)
target_link_libraries(example-store PRIVATE varhold)
