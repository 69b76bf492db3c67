# The programs see the public headers, and their own as "cli/...".
function(varhold_cli_part name)
  add_library(varhold-cli-${name} OBJECT ${ARGN})
  target_include_directories(varhold-cli-${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(varhold-cli-${name} PUBLIC varhold PkgConfig::BASE m)
endfunction()

file(GLOB frame_sources CONFIGURE_DEPENDS frame/*.c)
file(GLOB graph_sources CONFIGURE_DEPENDS graph/*.c)
file(GLOB manual_sources CONFIGURE_DEPENDS manual/*.c)
file(GLOB_RECURSE store_sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM store_sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c ${frame_sources} ${graph_sources}
     ${manual_sources})
varhold_cli_part(frame ${frame_sources})
varhold_cli_part(store-commands ${store_sources})
varhold_cli_part(graph-commands ${graph_sources})
target_link_libraries(varhold-cli-graph-commands PUBLIC varhold-graph)

add_executable(varhold-cli main.c)
set_target_properties(varhold-cli PROPERTIES OUTPUT_NAME varhold)
target_link_libraries(varhold-cli PRIVATE varhold-cli-frame varhold-cli-store-commands)

# `varhold` hands these commands over, so that a server never loads BLAS.
add_executable(varhold-cli-graph main.c)
set_target_properties(varhold-cli-graph PROPERTIES OUTPUT_NAME varhold-graph)
target_compile_definitions(varhold-cli-graph PRIVATE CLI_WITH_GRAPH)
target_link_libraries(varhold-cli-graph PRIVATE varhold-cli-frame varhold-cli-graph-commands)

# The man page and the shells' completion, from the commands' own tables.
add_executable(write-manual ${manual_sources})
set_target_properties(write-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(write-manual PRIVATE varhold-cli-frame varhold-cli-store-commands
                      varhold-cli-graph-commands)
set(manual man/man1/varhold.1 bash-completion/completions/varhold zsh/site-functions/_varhold)
list(TRANSFORM manual PREPEND ${PROJECT_BINARY_DIR}/share/)
foreach(file ${manual})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
endforeach()
add_custom_command(OUTPUT ${manual} COMMAND write-manual ${manual} DEPENDS write-manual)
add_custom_target(manual ALL DEPENDS ${manual})
