add_executable(bench-store store.c)
target_link_libraries(bench-store PRIVATE varhold PkgConfig::BASE)

add_executable(bench-bare bare.c)
target_link_libraries(bench-bare PRIVATE PkgConfig::BASE PkgConfig::STORE)

add_executable(bench-tables tables.c)
target_link_libraries(bench-tables PRIVATE varhold PkgConfig::BASE m)
