include_directories(${PROJECT_SOURCE_DIR}/include)

add_executable(bench-store store.c)
target_link_libraries(bench-store PRIVATE varhold PkgConfig::BASE)

add_executable(bench-bare bare.c)
target_link_libraries(bench-bare PRIVATE PkgConfig::BASE PkgConfig::STORE)

add_executable(bench-tables tables.c)
target_link_libraries(bench-tables PRIVATE varhold PkgConfig::BASE m)

add_executable(bench-features features.c)
target_link_libraries(bench-features PRIVATE varhold varhold-graph PkgConfig::BASE)

add_executable(bench-delay delay.c)
target_link_libraries(bench-delay PRIVATE PkgConfig::BASE)
