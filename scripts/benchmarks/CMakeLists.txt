add_executable(bench-store store.c)
target_link_libraries(bench-store PRIVATE varhold PkgConfig::BASE)
