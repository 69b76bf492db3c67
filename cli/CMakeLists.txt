# The programs see the public headers, and their own as "cli/...".
file(GLOB frame_sources CONFIGURE_DEPENDS frame/*.c)
add_library(varhold-cli-frame OBJECT ${frame_sources})
target_include_directories(varhold-cli-frame PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(varhold-cli-frame PUBLIC varhold PkgConfig::BASE m)

file(GLOB store_sources CONFIGURE_DEPENDS *.c launch/*.c)
add_executable(varhold-cli ${store_sources})
set_target_properties(varhold-cli PROPERTIES OUTPUT_NAME varhold)
target_link_libraries(varhold-cli PRIVATE varhold-cli-frame)

# `varhold` hands these commands over, so that a server never loads BLAS.
file(GLOB graph_sources CONFIGURE_DEPENDS graph/*.c)
add_executable(varhold-cli-graph main.c ${graph_sources})
set_target_properties(varhold-cli-graph PROPERTIES OUTPUT_NAME varhold-graph)
target_compile_definitions(varhold-cli-graph PRIVATE CLI_WITH_GRAPH)
target_link_libraries(varhold-cli-graph PRIVATE varhold-cli-frame varhold-graph)
