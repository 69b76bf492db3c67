find_program(PROTOC protoc-c REQUIRED)
file(GLOB schemas CONFIGURE_DEPENDS *.proto)

foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c)
  add_custom_command(
    OUTPUT ${stem}.c ${stem}.h
    COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --c_out=${CMAKE_CURRENT_BINARY_DIR} ${schema}
    DEPENDS ${schemas})
  list(APPEND generated ${stem}.c)
endforeach()

add_library(varhold-proto OBJECT ${generated})
target_link_libraries(varhold-proto PRIVATE PkgConfig::BASE)
