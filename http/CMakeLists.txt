pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd)

add_library(varhold-http MODULE module.c)
target_include_directories(varhold-http PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(varhold-http PRIVATE PkgConfig::HTTP)
add_dependencies(varhold varhold-http)
